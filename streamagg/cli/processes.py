"""Running several workers on one machine."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections.abc import Callable

from streamagg.cli import fail
from streamagg.cli.stopping import until_stopped
from streamagg.errors import StreamaggError


def run_processes(work: Callable[[int], None], count: int) -> None:
    """Call `work(0)`, `work(1)`... each in a process. When one ends, or we do, they all end.

    They are forked, because a job holds the user's own functions.
    """
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=_child, args=(work, number)) for number in range(count)]
    for child in children:
        child.start()
    status = 0
    with until_stopped():
        ended = multiprocessing.connection.wait([child.sentinel for child in children])
        first = next(child for child in children if child.sentinel in ended)
        first.join()
        status = first.exitcode or 0
    for child in children:
        child.terminate()
    for child in children:
        child.join()
    sys.exit(1 if status < 0 else status)


def _child(work: Callable[[int], None], number: int) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        work(number)
    except StreamaggError as error:
        fail(error)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
