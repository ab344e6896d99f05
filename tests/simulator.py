"""Runs the real worker under faults, with the brokers, the network and time drawn from a seed.

python tests/simulator.py 100000      seeds 0 to 99999
python tests/simulator.py 1 4711      one seed, 4711

The tables of every fifth seed are of upserts. Of the other jobs, a third read several topics.
The job of every seventh seed is resharded. That of every fourth has standbys and rolling deploys.
In some of the plain jobs, a user's code fails.
"""

import logging
import sys

from simulation.deploys import deployed
from simulation.failing import FailingWorld
from simulation.resharding import RESHARDED
from simulation.topics import TopicsWorld
from simulation.upserts import UpsertWorld
from simulation.world import World
from upsert_cases import in_small_blocks


def simulate(seed, wanted=lambda world: True):
    kind = UpsertWorld if seed % 5 == 4 else TopicsWorld if seed % 3 == 2 else World
    kind = RESHARDED[kind] if seed % 7 == 6 else kind
    kind = FailingWorld if kind is World and seed % 11 < 2 else kind
    world = (deployed(kind) if seed % 4 == 1 else kind)(seed)
    try:
        if wanted(world):
            with in_small_blocks():
                world.run()
    except Exception as error:
        raise AssertionError(f"seed {seed}: {error!r}") from error
    finally:
        world.close()
    return world


def main(count, first=0):
    logging.disable()  # the checks read cells that are meant to fail
    for seed in range(first, first + count):
        simulate(seed)
        if (seed + 1) % 5000 == 0:
            print(f"up to seed {seed}", flush=True)
    print(f"{count:,} seeds passed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
