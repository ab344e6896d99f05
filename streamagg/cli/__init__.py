"""The `streamagg` command. The subcommands are in `commands`, and what they share is here."""

import copy
import gc
import importlib
import logging
import re
import sys
from typing import Any, NoReturn

import click

from streamagg.errors import StreamaggError, UsageError

# Listed here so that `--help` need not import them.
_COMMANDS = {
    "demo": "Show some example tables, live, with no broker.",
    "replay": "Run files through the engine, with no broker.",
    "produce": "Send the records of files to a topic.",
    "worker": "Keep a topic's tables live, and serve them.",
    "query": "Read a live table, or watch it.",
    "sql": "Run SQL over live tables and local files.",
    "dump": "Print a topic's log, to replay or produce later.",
    "status": "Show each live table's lag, rejects and size.",
    "verify": "Recompute live tables from the log, and compare.",
    "reshard": "Split a job's shards, with its workers stopped.",
    "reset": "Delete a job's own topics and its group.",
}
_CLIENTS = "query", "sql", "status"


def fail(error: StreamaggError) -> NoReturn:
    from streamagg.cli.output import warn

    warn(f"Error: {error}")
    sys.exit(2 if isinstance(error, UsageError) else 1)


def _imported(name: str) -> Any:
    """Modules are never garbage. Searching them for it would slow every short command."""
    if name not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(name)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[name]


def _refuse_repeats(command: click.Command, args: list[str], parent: click.Context) -> None:
    """Of an option that is given twice, click would keep the last value and drop the first."""
    single = [p for p in command.params if isinstance(p, click.Option) and not p.multiple]
    probe = copy.copy(command)
    probe.params = [copy.copy(param) for param in command.params]
    for param, original in zip(probe.params, command.params, strict=True):
        param.multiple |= original in single
    context = click.Context(probe, parent, command.name, resilient_parsing=True)
    given, _, _ = probe.make_parser(context).parse_args(list(args))
    for option in single:
        if len(set(given.get(str(option.name), ()))) > 1:  # not shown, as one may be a secret
            names = " and ".join(option.opts + option.secondary_opts)
            fault = "are both given" if option.secondary_opts else "is given twice, and differently"
            raise UsageError(f"{names} {fault}; only one can count, so remove the other")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = _imported(f"{__name__}.commands.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(command, rest, ctx)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StreamaggError as error:
            fail(error)
        except click.NoSuchOption as error:
            if error.option_name == "--port" and ctx.invoked_subcommand in _CLIENTS:
                error.possibilities = ["--url"]
            raise
        except click.UsageError as error:
            if re.search(r"extra argument.*\.py\)", error.message):
                error.message += ". A job's file goes after --job"
            raise


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done; 1 failed; 2 wrong call; 3 done, but records were rejected.",
)
@click.version_option(package_name="streamagg")
def main() -> None:
    """Live, exact tables from Kafka topics."""
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z"
    )
    logging.getLogger("streamagg").setLevel(logging.INFO)
    # These report every retry. What matters of it reaches the user as one of our own messages.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
