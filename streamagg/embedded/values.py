"""The values of a worker's settings, as its flags spell them or as Python does."""

import re
import time
from datetime import UTC, datetime

from streamagg.errors import UsageError
from streamagg.expressions.times import parse_span
from streamagg.expressions.zones import SECOND
from streamagg.job.position import EARLIEST, LATEST

_LEAST_MEMORY = 200 << 20  # an idle worker takes about half of it


def seconds(span: float | str, name: str) -> float:
    """A bare number is seconds."""
    text = f"{span:f}" if isinstance(span, float) else str(span)
    return parse_span(f"{text}s" if text[-1:].isdigit() else text, name) / SECOND


def size(given: int | str) -> int:
    """In bytes."""
    if isinstance(given, int) and given >= 0:
        return given
    if not (found := re.fullmatch(r"(?i)(\d{1,9}(?:\.\d+)?) ?([KMGT])(?:i?B)?", str(given))):
        raise UsageError(f"a size is such as 500MB or 2GB, not {given!r}")
    return int(float(found[1]) * 1024 ** (1 + "KMGT".index(found[2].upper())))


def start(when: str | datetime | None, flag: str) -> int | None:
    """EARLIEST, LATEST, or a time in milliseconds."""
    if when is None:
        return None
    if when in ("earliest", "latest"):
        return EARLIEST if when == "earliest" else LATEST
    try:
        moment = datetime.fromisoformat(str(when))
    except ValueError:
        raise UsageError(
            f"{flag} takes earliest, latest, or a time like 2026-03-29T12:00:00Z, not {when!r}"
        ) from None
    return max(0, int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))


def past(when: str | datetime | None, flag: str) -> int | None:
    """Kafka would take a time that is yet to come for the latest offset."""
    if (moment := start(when, flag)) is not None and moment > time.time() * 1000:
        raise UsageError(f"{flag} cannot be in the future, as {when} is")
    return moment


def memory(given: int | str | None) -> int | None:
    if given is not None and size(given) < _LEAST_MEMORY:
        raise UsageError(
            f"--memory must be at least 200MB, not {given}, or no input would be taken"
        )
    return None if given is None else size(given)


def whole(number: int | None, name: str, least: int, most: int | None = None) -> int | None:
    if number is None or (type(number) is int and least <= number <= (most or number)):
        return number
    bounds = f"from {least:,} to {most:,}" if most else f"of {least:,} or more"
    raise UsageError(f"{name} must be a whole number {bounds}, not {number!r}")
