"""Fetching the live tables that a statement names: all at once, and each once."""

import asyncio
import contextlib
import re
from typing import NamedTuple

from streamagg.engine.answer import Answer
from streamagg.errors import UsageError, unknown
from streamagg.job.job import UnknownTableError
from streamagg.web.client.connection import Connection, Options
from streamagg.web.client.sql_parsing import Reference


class Fetched(NamedTuple):
    label: str  # a table's own name, or a call of `rollup`
    views: set[str]
    answer: Answer


async def fetch_all(
    connection: Connection, references: list[Reference], options: Options
) -> list[Fetched]:
    alike: dict[Reference, list[Reference]] = {}
    for each in references:
        columns = each.rollup and ",".join(name.strip() for name in each.rollup.split(","))
        alike.setdefault(Reference(each.table.lower(), columns, each.last), []).append(each)
    tasks = [
        asyncio.create_task(_fetch(connection, read, spellings, options))
        for read, spellings in alike.items()
    ]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def _fetch(
    connection: Connection, read: Reference, spellings: list[Reference], options: Options
) -> Fetched:
    options = {**options, "rollup": read.rollup, "last": read.last}
    answer = await _in_any_case(connection, [each.table for each in spellings], options)
    label = answer.table
    if read.rollup is not None:
        last = f", last := {read.last!r}" if read.last else ""
        label = f"rollup({answer.table!r}, {read.rollup!r}{last})"
    return Fetched(label, {each.view for each in spellings}, answer)


async def _in_any_case(connection: Connection, spellings: list[str], options: Options) -> Answer:
    """A listing waits for every table's shards, so the name is first tried as it is written."""
    name = spellings[0]
    if len({*spellings}) == 1 and re.fullmatch(r"[\w-]+", name):
        with contextlib.suppress(UnknownTableError):
            return await connection.table(name, [], options)
    live = [summary.name for summary in await connection.tables()]
    match [each for each in live if each.lower() == name.lower()]:
        case []:
            raise UnknownTableError(unknown("live table", name, live))
        case [only]:
            return await connection.table(only, [], options)
        case several:
            raise UsageError(
                f"SQL cannot tell the live tables {' and '.join(map(repr, several))} apart; "
                "name just one of them, in its own letter case"
            )
