"""A shop's orders: sales in windows, an alert on declined payments, and each customer's visits.

streamagg replay topics/orders.jsonl --job topics/orders.py --table sales --rollup country
"""

from streamagg import Session, Topic, Trailing, Window

orders = Topic("orders")
orders.table(
    "sales",
    where="paid",
    by=["country", "product"],
    select=[
        "revenue=sum(price)",
        "orders=count()",
        "buyers=distinct(customer)",
        "per_buyer=round(revenue / buyers, 2)",
    ],
    time="at",
    window=Window("5s", grace="2s", idle="5s", keep="15m"),
)
orders.table(
    "declines",
    by=["gateway", "country"],
    select=["rate=round(count(where=not paid) / count(), 2)", "payments=count()"],
    time="at",
    trailing=Trailing("20s", every="1s"),
    having="rate > 0.2 and payments >= 10",
)
orders.table(
    "visits",
    by="customer",
    select=["orders=count()", "spent=sum(price, where=paid)"],
    time="at",
    session=Session("10s", grace="2s", idle="5s", keep="2m"),
)
