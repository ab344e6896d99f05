"""Asking another worker for a shard, over HTTP."""

import uuid

import aiohttp

from streamagg.engine.reading import Reading
from streamagg.errors import UnavailableError, UsageError
from streamagg.runtime.retry import warn_seldom
from streamagg.web import bodies, wire
from streamagg.web.access import Access, TokenError, check_url
from streamagg.web.calling import Caller
from streamagg.worker.interfaces import ShardRequest

_TIME_TO_COUNT = 30  # seconds beyond the wait. A query for rows has a timeout of its own
_UNSERVED = "unserved://"


def unserved_url() -> str:
    """What stands for a worker with no port in its group, where each member needs a name."""
    return _UNSERVED + uuid.uuid4().hex


class HttpPeers:
    def __init__(self, access: Access) -> None:
        self._caller = Caller(access.token, access.trust, peer=True)

    async def aclose(self) -> None:
        await self._caller.close()

    async def ask(self, url: str, request: ShardRequest) -> Reading:
        if url.startswith(_UNSERVED):
            message = (
                f"job {request.job!r} has several workers, and the one with shard {request.shard} "
                "serves no HTTP. Give each streamagg.Worker a port (0 takes any free one), or run "
                "one copy of the program"
            )
            warn_seldom(_UNSERVED, message)
            raise UnavailableError(message)
        total = request.wait + _TIME_TO_COUNT if request.wanted == "counts" else None
        timeout = aiohttp.ClientTimeout(total=total, connect=2)
        body = bodies.encode(request)
        try:
            return await self._caller.call(_checked(url), "/shards", Reading, timeout, body=body)
        except wire.AbsentError:
            raise UnavailableError(
                f"the owner of shard {request.shard} does not answer at {url}. If it has died, "
                "another worker will take over. If it is on another machine, it needs a --host or "
                "an --advertise that this one can reach"
            ) from None
        except TokenError as error:
            raise UnavailableError(
                f"the worker at {url} refuses this one's token; give all workers the same. It "
                f"says: {str(error).partition('. ')[0]}"
            ) from None


def _checked(url: str) -> str:
    """Any member of the group may advertise anything."""
    try:
        return check_url(url)
    except UsageError as error:
        raise UnavailableError(f"a member of the group cannot be asked: {error}") from None
