"""`replay --serve`, fed through a pipe, and `query --watch`."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess

import pyte
import pytest
from harness import STREAMAGG, http_get

JOB = "--by", "user", "--agg", "total=sum(amount)"


@contextlib.contextmanager
def running(*arguments, **streams):
    with subprocess.Popen([*STREAMAGG, *arguments], text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def server():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with running("replay", "-", *JOB, "--serve", "--port", "0", **pipes) as process:

        def sell(**amounts):
            for user, amount in amounts.items():
                print(json.dumps({"user": user, "amount": amount}), file=process.stdin, flush=True)

        process.url, process.sell = re.search(r"http\S+", process.stderr.readline())[0], sell
        yield process


def test_a_pipe_is_served_while_it_is_read_and_after_it_ends(server):
    with running(
        "query", "result", "--watch", "--output", "csv", "--url", server.url, stdout=subprocess.PIPE
    ) as watch:
        server.sell(ann=1)
        assert [watch.stdout.readline() for _ in "ab"] == ["user,total\n", "ann,1\n"]
        server.sell(bo="many", ann=2)
        assert watch.stdout.readline() == "ann,3\n"
        watch.send_signal(signal.SIGINT)
        assert watch.wait() == 0
    server.stdin.close()
    assert [server.stdout.readline().split() for _ in "abc"][-1] == ["ann", "3"]
    assert http_get(f"{server.url}/tables/result")[1]["rejected"] == 1
    server.terminate()
    assert server.wait() == 3


def test_a_terminal_shows_a_live_table_and_obeys_no_key(server):
    ours, theirs = pty.openpty()
    stream = pyte.ByteStream(screen := pyte.Screen(80, 7))

    def shows(text):
        while not any(text in line for line in screen.display):
            stream.feed(os.read(ours, 65536))
        return [line.split() for line in screen.display if line.strip()]

    terminal = {**os.environ, "TERM": "xterm", "COLUMNS": "80", "LINES": "7"}
    with running("query", "result", "--watch", "--url", server.url, stdout=theirs, env=terminal):
        server.sell(**{"\x1b]0;owned\x07": 1, "[red]x": 2})
        assert shows("at 0:2")[1:3] == [[r'"\u001b]0;owned\u0007"', "1"], ["[red]x", "2"]]
        server.sell(**{"[red]x": 40, "y": 1, "z": 1})
        assert shows("at 0:5")[2:4] == [["[red]x", "42"], ["y", "1"]]
        shows("more rows below")
        server.kill()
        assert ["y", "1"] in shows("Trying again")
    assert screen.title == ""
    os.close(ours)
    os.close(theirs)
