"""Importing Faust into a program that is not a Faust app."""

import asyncio
import importlib
import os
import sys

_VARIABLES = "FAUST_LOOP", "F_LOOP", "F_DATADIR"


async def import_faust() -> None:
    """Faust's package takes any `--loop` or `-L` for its own, and sets the event loop policy by it.

    So it is shown no arguments. The rest of Faust is slow to import, so a thread does that.
    """
    if "faust" not in sys.modules:
        arguments, sys.argv = sys.argv, sys.argv[:1]
        hidden = {name: os.environ.pop(name) for name in _VARIABLES if name in os.environ}
        try:
            importlib.import_module("faust")
        finally:
            sys.argv = arguments
            os.environ.update(hidden)
    await asyncio.to_thread(importlib.import_module, "faust.app")
