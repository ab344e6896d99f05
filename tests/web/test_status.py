"""What readers are told of a table that was added to a running job."""

import asyncio

import pytest
from click.testing import CliRunner
from oracles import append

from streamagg import AsyncClient, Topic
from streamagg.cli.commands import status
from streamagg.job.revisions import Extent, define, revise
from streamagg.offline import local
from streamagg.web.access import Access
from streamagg.web.server.app import serving
from streamagg.web.server.source import LocalSource


@pytest.fixture
def engine(monkeypatch):
    """Its table `added` came when the input had the offsets 2 to 4."""
    topic = Topic("orders")
    topic.table("first", select="n=count()")
    first = define(topic, 1, {0: 0})
    topic.table("added", select="n=count()")
    revised = revise(first, topic, None, (), extent=Extent({0: 2}, {0: 5}))
    monkeypatch.setattr(local, "define", lambda *_: revised)
    return local.LocalEngine(topic)


async def test_it_is_building_until_it_reaches_where_the_input_ended(engine):
    async def shown():
        result = await asyncio.to_thread(CliRunner().invoke, status.command, ["--url", url])
        return {line.split()[0]: line.split()[-1] for line in result.output.splitlines()}

    async with serving([LocalSource(engine)], Access()) as url:
        append(engine, [{}] * 4)
        assert await shown() == {"table": "status", "first": "live", "added": "building"}
        append(engine, [{}])
        assert await shown() == {"table": "status", "first": "live", "added": "live"}


async def test_its_answers_say_where_it_started(engine):
    append(engine, [{}] * 5)
    async with serving([LocalSource(engine)], Access()) as url, AsyncClient(url) as client:
        first, added = await client.table("first"), await client.table("added")
    assert (first.start, first.row) == ({}, {"n": 5})
    assert (added.start, added.row) == ({0: 2}, {"n": 3})
