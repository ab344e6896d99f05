"""What a worker is given, and what it does before it has a broker."""

import inspect
import socket
import subprocess
import sys

import pytest

from streamagg import StreamaggError, Topic, UnavailableError, UsageError, Worker
from streamagg.cli.commands.worker import command
from streamagg.cli.jobs import LiveJobFlags


def counted(name="orders", table="n"):
    topic = Topic(name)
    topic.table(table, select="count()")
    return topic


def test_each_flag_is_an_argument_with_its_name_and_default():
    arguments = inspect.signature(Worker).parameters
    own = {flag.name for flag in command.params} - {*LiveJobFlags.__annotations__, "processes"}
    assert own | {"topic", "app", "cores"} == arguments.keys()
    for flag in command.params:
        if flag.name in own - {"port"}:
            default = flag.to_info_dict()["default"]
            assert (default or None) == (arguments[flag.name].default or None), flag.name
            assert flag.opts[0] == "--" + flag.name.strip("_").replace("_", "-")


@pytest.mark.parametrize(
    ("topic", "arguments", "complaint"),
    [
        ("orders", {}, "takes a Topic"),
        ([], {}, "takes a Topic"),
        (Topic("orders"), {}, "has no table"),
        ([counted(), counted(table="m")], {}, "is given twice"),
        ([counted(), counted("sales")], {}, "two topics have a table named 'n'"),
        (counted(), {"shards": 0}, "shards must be a whole number from 1"),
        (counted(), {"port": "80"}, "port must be a whole number"),
        (counted(), {"from_": "noon"}, "earliest, latest, or a time"),
        (counted(), {"emit_every": -1}, "emit_every is a span"),
        (counted(), {"query_memory": "lots"}, "500MB"),
        (counted(), {"emit_final": True}, "needs a --window"),
        (counted(), {"advertise": "http://127.0.0.1:1"}, "with no port serves no HTTP"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(topic, arguments, complaint):
    with pytest.raises(UsageError, match=complaint):
        Worker(topic, **arguments)


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


async def test_it_enters_with_no_broker_and_a_read_says_what_it_waits_for(closed_port):
    worker = Worker(counted(), broker=f"127.0.0.1:{closed_port}")
    for _ in range(2):
        async with worker:
            with pytest.raises(UsageError, match="running already"):
                await worker.__aenter__()
            with pytest.raises(UnavailableError, match="cannot reach Kafka"):
                await worker.table("n", timeout=0.3)
            assert worker.url is None
        with pytest.raises(StreamaggError, match="has stopped"):
            await anext(worker.changes("n"))


async def test_a_port_that_is_taken_fails_the_entry(closed_port):
    with pytest.raises(StreamaggError, match=f"cannot serve on 127.0.0.1:{closed_port}"):
        async with Worker(counted(), broker=f"127.0.0.1:{closed_port}", port=closed_port):
            pytest.fail("it was entered")


def test_the_package_imports_nothing_heavy_and_the_class_no_faust():
    program = (
        "import sys, streamagg\n"
        "assert not {'numpy', 'aiohttp', 'asyncio'} & {*sys.modules}\n"
        "streamagg.Worker\n"
        "assert 'faust' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("given", "message"),
    [({"memory": "50MB"}, "at least 200MB"), ({"table_from": "2999-01-01"}, "in the future")],
)
def test_a_setting_that_could_only_mislead_is_refused(given, message):
    topic = Topic("orders")
    topic.table("all", select="count()")
    with pytest.raises(UsageError, match=message):
        Worker(topic, **given)
