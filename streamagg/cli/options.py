"""The options that several commands share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from streamagg.embedded import values
from streamagg.errors import UsageError

_Command = TypeVar("_Command", bound=Callable[..., Any])
REJECTED = 3  # the exit status


def together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


class Span(click.ParamType):
    """A length of time, in seconds."""

    name = "span"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return values.seconds(value, "it")
        except UsageError as error:
            self.fail(str(error), param, ctx)


class Size(click.ParamType):
    """A number of bytes."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return values.size(value)
        except UsageError as error:
            self.fail(str(error), param, ctx)


def _listed(context: click.Context, option: click.Parameter, given: Sequence[str]) -> list[str]:
    return list(given)


FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
rows = together(
    click.option("--since", metavar="TIME", help="Only windows that start at this time or later."),
    click.option("--until", metavar="TIME", help="Only windows that start before this time."),
    click.option(
        "--latest",
        is_flag=True,
        help="Only the window that ends with the newest records, or each key's last session.",
    ),
    click.option(
        "--last", metavar="SPAN", help="Only windows, or with --rollup panes, of this last span."
    ),
    click.option(
        "--rollup",
        multiple=True,
        metavar="COLUMN,...",
        callback=lambda _, __, given: list(given) or None,
        help="Merge rows down to these key columns; '' gives one row.",
    ),
    click.option(
        "--filter",
        multiple=True,
        metavar="TEST",
        callback=_listed,
        help="Only rows that pass. May repeat.",
    ),
    click.option(
        "--top",
        type=int,
        metavar="N",
        help="Only the greatest N rows: of each window, or of all sessions.",
    ),
    click.option(
        "--sort", metavar="COLUMN", help="The column for --top.  [default: the first aggregate]"
    ),
    click.option(
        "--per",
        multiple=True,
        metavar="COLUMN,...",
        callback=_listed,
        help="With --top, so many rows for each value.",
    ),
    click.option("--ascending", is_flag=True, help="With --top, the least rows."),
    click.option("--search", metavar="TEXT", help="Only keys that hold this, in any letter case."),
    click.option(
        "--output", type=click.Choice(["table", "jsonl", "csv"]), default="table", show_default=True
    ),
)
broker = together(
    click.option(
        "--broker", metavar="HOST:PORT", help="[default: $STREAMAGG_BROKER, or localhost:9092]"
    ),
    click.option(
        "--client-config",
        type=click.Path(exists=True, dir_okay=False),
        metavar="FILE",
        help="Kafka client properties, for TLS and SASL.",
    ),
)
_token = click.option(
    "--token", metavar="TOKEN", help="For HTTP. Prefer its variable.  [default: $STREAMAGG_TOKEN]"
)
tls_ca = click.option(
    "--tls-ca",
    metavar="FILE",
    help="The authorities to trust for HTTPS.  [default: $STREAMAGG_TLS_CA, or the system's]",
)
url = together(
    click.option(
        "--url",
        metavar="URL,...",
        help="Any worker of the job, or several to try in turn.  "
        "[default: $STREAMAGG_URL, or http://127.0.0.1:6066]",
    ),
    _token,
    tls_ca,
)
server = together(
    click.option(
        "--host",
        default="127.0.0.1",
        show_default=True,
        metavar="H",
        help="For HTTP. Beyond loopback, it needs a token.",
    ),
    click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=6066,
        show_default=True,
        metavar="N",
        help="For HTTP; 0 takes any free port.",
    ),
    _token,
    click.option("--allow-anonymous", is_flag=True, help="Serve beyond loopback with no token."),
)
