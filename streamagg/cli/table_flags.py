"""The flags that define a table."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

import click

from streamagg.cli.options import together
from streamagg.errors import UsageError
from streamagg.job.topic import Topic
from streamagg.tables.windows.window import Session, Trailing, Window


class TableFlags(TypedDict):
    agg: Sequence[str]
    by: Sequence[str]
    where: Sequence[str]
    having: Sequence[str]
    unnest: Sequence[str]
    lookup: Sequence[str]
    name: str | None
    time: str | None
    time_format: str | None
    window: str | None
    session: str | None
    trailing: str | None
    every: str | None
    zone: str | None
    grace: str | None
    idle: str | None
    keep: str | None
    max_ahead: str | None


_WINDOWS: dict[str, type] = {"window": Window, "session": Session, "trailing": Trailing}
_OF_WINDOW = "every", "grace", "idle", "keep", "max_ahead"

options = together(
    click.option(
        "--agg",
        multiple=True,
        metavar="[NAME=]EXPR",
        help="count(), sum(f), min(f), max(f), mean(f), stddev(f), first(f), last(f), collect(f), "
        "argmin(f, by), argmax(f, by), distinct(f), approx_distinct(f), quantile(f, q), "
        "frequent(f, k), majority(f), hull(x, y), diameter(x, y) or msf(u, v, weight). "
        "Each takes where=TEST too. Or an expression over them, as sum(a) / count(). May repeat.",
    ),
    click.option(
        "--by",
        multiple=True,
        metavar="[NAME=]EXPR",
        help="A key: a field, an expression, tokens(f) or words(f). May repeat.",
    ),
    click.option(
        "--where", metavar="EXPR", multiple=True, help="Only records for which it is true."
    ),
    click.option(
        "--having", metavar="TEST", multiple=True, help="Only rows whose results pass, as n > 100."
    ),
    click.option(
        "--unnest",
        multiple=True,
        metavar="NAME=EXPR",
        help="A row for each member of an array, which is then the field NAME. May repeat.",
    ),
    click.option(
        "--lookup",
        multiple=True,
        metavar="NAME=FILE",
        help="Makes NAME[key].column a value of the file's row with that key. May repeat.",
    ),
    click.option("--name", metavar="NAME", help="The name of the --agg table.  [default: result]"),
    click.option("--time", metavar="FIELD", help="Event time.  [default: the Kafka timestamp]"),
    click.option(
        "--time-format",
        metavar="FORMAT",
        help="Such as '%d/%m/%Y %H:%M', or epoch_s, epoch_ms, epoch_us, epoch_ns, epoch_days or "
        "spreadsheet.  "
        "[default: ISO 8601, or epoch seconds or milliseconds]",
    ),
    click.option(
        "--window",
        metavar="SIZE",
        help="Rows for each window: 500ms, 10s, 5m, 1h or 1d; by the calendar, 1w, 1mo, 3mo or 1y.",
    ),
    click.option(
        "--session", metavar="GAP", help="Rows for each session, which a pause this long ends."
    ),
    click.option("--trailing", metavar="SPAN", help="One row for each key, of the last SPAN."),
    click.option(
        "--every", metavar="STEP", help="Start a window so often, or move --trailing on by so much."
    ),
    click.option("--zone", metavar="NAME", help="Of days, and times with none.  [default: UTC]"),
    click.option("--grace", metavar="SPAN", help="A window is final this long after its end."),
    click.option("--idle", metavar="SPAN", help="A partition this quiet holds no window open."),
    click.option("--keep", metavar="SPAN", help="Drop a window this long after it is final."),
    click.option(
        "--max-ahead",
        metavar="SPAN",
        help="Reject a time this far past its Kafka timestamp.  [default: 1h]",
    ),
)


def refuse_without_agg(flags: TableFlags) -> None:
    if given := _given(flags, list(TableFlags.__annotations__)):
        raise UsageError(f"{_flag(given)} belongs to a table of flags, which needs an --agg too")


def add_table(topic: Topic, flags: TableFlags) -> None:
    for name, tests in ("where", flags["where"]), ("having", flags["having"]):
        if len(tests) > 1:
            raise UsageError(f"give --{name} once, and join its conditions with `and`")
    topic.table(
        flags["name"] or "result",
        select=flags["agg"],
        by=flags["by"],
        where=next(iter(flags["where"]), None),
        having=next(iter(flags["having"]), None),
        unnest=flags["unnest"],
        lookup=flags["lookup"],
        zone=flags["zone"],
        time=flags["time"],
        time_format=flags["time_format"],
        **_windows(flags),
    )


def _windows(flags: TableFlags) -> dict[str, Any]:
    spans, settings = _given(flags, list(_WINDOWS)), _given(flags, _OF_WINDOW)
    takes = {name: inspect.signature(kind).parameters for name, kind in _WINDOWS.items()}
    for setting in settings:
        if not any(setting in takes[name] for name in spans):
            owners = " or ".join(f"a --{name}" for name in takes if setting in takes[name])
            instead = f"and not to --{next(iter(spans))}" if spans else "so give one too"
            raise UsageError(f"{_flag([setting])} belongs to {owners}, {instead}")
    if len(spans) > 1:
        return spans  # which the table refuses
    return {name: _WINDOWS[name](span, **settings) for name, span in spans.items()}


def _given(flags: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: flags[name] for name in names if flags[name] not in (None, ())}


def _flag(given: Iterable[str]) -> str:
    return "--" + next(iter(given)).replace("_", "-")
