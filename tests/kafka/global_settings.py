"""A program that runs a worker, and fails if anything global differs while it does, or after."""

import asyncio
import decimal
import gc
import logging
import os
import signal
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import psutil

import streamagg


def settings():
    loop = asyncio.get_running_loop()
    loggers = {"": logging.root, **logging.root.manager.loggerDict}
    return {
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "logging": (logging.getLoggerClass(), logging.root.manager.disable, logging.lastResort),
        "loggers": {
            name: (each.level, each.propagate, handlers)
            for name, each in loggers.items()
            if isinstance(each, logging.Logger)
            for handlers in [[h for h in each.handlers if type(h) is not logging.NullHandler]]
            if each.level or handlers or not each.propagate
        },
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), [*gc.callbacks]),
        "allocator": "streamagg.cli.allocator" in sys.modules,  # which alone tunes it
        "policy": type(asyncio.get_event_loop_policy()),
        "loop": (loop.get_debug(), loop.get_exception_handler(), loop.get_task_factory()),
        "hooks": (sys.excepthook, threading.excepthook, sys.stdout, sys.stderr),
        "interpreter": (sys.getswitchinterval(), sys.getrecursionlimit(), [*sys.argv], [*sys.path]),
        "warnings": [each for each in warnings.filters if "aiohttp" not in each[2].__module__],
        "numbers": (np.geterr(), decimal.getcontext().prec),
        "environment": dict(os.environ),
        "folder": (Path.cwd(), sorted(Path().iterdir())),
        "listening": [c for c in psutil.Process().net_connections() if c.status == "LISTEN"],
    }


async def main(broker, name):
    before = settings()

    def compare():
        changed = {k: (before[k], now) for k, now in settings().items() if now != before[k]}
        assert not changed, changed

    topic = streamagg.Topic(name)
    topic.table("n", select="n=count()")
    async with streamagg.Worker(topic, broker=broker) as worker:
        print((await worker.table("n", fresh=True)).row["n"])
        compare()
    compare()
    assert asyncio.all_tasks() == {asyncio.current_task()}, asyncio.all_tasks()
    gc.collect()
    await asyncio.sleep(0.2)
    left = [t.name for t in threading.enumerate() if not t.name.startswith(("Main", "asyncio"))]
    assert not left, left


asyncio.run(main(*sys.argv[1:3]))
