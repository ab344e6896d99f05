"""Made-up orders for the demo. Each depends only on its number, which gives its time."""

import json
import math
import random
from datetime import UTC, datetime

ORDERS_A_SECOND = 60
_COUNTRIES = {"Germany": 9, "France": 6, "Spain": 4, "Italy": 2}
_PRODUCTS = {"kettle": 39, "teapot": 24, "mug": 9}
_GATEWAYS = ["card", "wallet", "invoice"]
_NAMES = ["Amara", "Bo", "Chloé", "Dev", "Elif", "Femi", "Greta", "Hiro", "Inés", "Jun", "Lena"]
_SHOPPERS = 9  # at once
_OUTAGE_EVERY, _OUTAGE = 30, 14  # seconds
_BROKEN = 0.001  # of the orders


def order(number: int) -> bytes:
    """Demand comes in waves, and the gateways take turns to fail."""
    chance, time = random.Random(number), number / ORDERS_A_SECOND
    turn, into_turn = divmod(int(time), _OUTAGE_EVERY)
    failing = _GATEWAYS[turn % len(_GATEWAYS)] if into_turn < _OUTAGE else None
    demand = [
        share * (1.4 + math.sin(time / (19 + 7 * n) + n))
        for n, share in enumerate(_COUNTRIES.values())
    ]
    product, gateway = chance.choice([*_PRODUCTS]), chance.choice(_GATEWAYS)
    fields = {
        "at": datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds"),
        "customer": _shopper(int(time), chance.randrange(_SHOPPERS)),
        "country": chance.choices([*_COUNTRIES], demand)[0],
        "product": product,
        "price": "n/a" if chance.random() < _BROKEN else _PRODUCTS[product],
        "gateway": gateway,
        "paid": chance.random() > (0.6 if gateway == failing else 0.03),
    }
    return json.dumps(fields, ensure_ascii=False).encode()


def _shopper(second: int, seat: int) -> str:
    """Each seat is taken by a new customer every so often."""
    chance = random.Random(f"{seat} {(second + 11 * seat) // (15 + 6 * seat)}")
    return f"{chance.choice(_NAMES)} {chance.choice('ABCDEFGHKLMNPRSTVW')}."
