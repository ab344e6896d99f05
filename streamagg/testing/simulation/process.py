"""One worker's process: the real `JobWorker`, on a loop of its own, in a simulated environment."""

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any, ParamSpec, Protocol, TypeVar

from streamagg.engine.reading import Reading
from streamagg.errors import UnavailableError
from streamagg.job.names import Names
from streamagg.job.settings import Settings
from streamagg.job.topic import Topic
from streamagg.runtime.retry import listener
from streamagg.runtime.tasks import Tasks, failure_of
from streamagg.testing.simulation.brokers import Brokers
from streamagg.testing.simulation.network import SimulatedLog
from streamagg.testing.simulation.scheduler import Loop, outside_any_loop
from streamagg.worker.gathering import Gatherer
from streamagg.worker.interfaces import Assignment, Delivery, MergedOffsets, ShardRequest
from streamagg.worker.worker import JobWorker

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Host(Protocol):
    """What a process needs of its cluster."""

    @property
    def brokers(self) -> Brokers: ...

    def now(self) -> int: ...

    def find(self, url: str) -> "Process | None": ...

    def before_write(self, process: "Process") -> None: ...

    def rebalance_soon(self) -> None: ...

    def on_warning(self, subject: str, message: str) -> None: ...

    def on_exit(self, process: "Process", error: BaseException) -> None: ...


class _Executor:
    """Calls run in order, and under faults some time passes before and after each."""

    def __init__(self, brokers: Brokers) -> None:
        self._brokers, self._turn = brokers, asyncio.Lock()

    async def __call__(
        self,
        function: Callable[_Arguments, _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        async with self._turn:
            if self._brokers.unlucky(0.1):
                await asyncio.sleep(0.01)
            result = function(*args, **kwargs)
        if self._brokers.unlucky(0.05):
            await asyncio.sleep(0.02)
        return result

    async def run_read(self, call: Callable[[], _Result]) -> _Result:
        return await self(call)

    def yield_to_reads(self) -> None:
        """A call takes no time here, so no read can arrive during one."""


class _Agent:
    def __init__(self) -> None:
        self._channel: asyncio.Queue[Delivery] = asyncio.Queue()

    async def deliver(self, delivery: Delivery) -> None:
        await self._channel.put(delivery)

    async def watch(self) -> None:
        async with Tasks() as tasks:
            while True:
                tasks.start(_merged(await self._channel.get()))


async def _merged(delivery: Delivery) -> None:
    await delivery()


class _Membership:
    def __init__(self, url: str, on_leave: Callable[[], None]) -> None:
        self.url, self._on_leave = url, on_leave
        self.has_left = False
        self._assignment: Assignment = {}
        self._assigned: Callable[[Assignment], None] = lambda _: None

    def assign(self, assignment: Assignment) -> None:
        if not self.has_left:
            self._assignment = assignment
            self._assigned(assignment)

    async def run(self, assigned: Callable[[Assignment], None], merged: MergedOffsets) -> None:
        self._assigned = assigned
        if self._assignment:
            assigned(self._assignment)
        try:
            await asyncio.Event().wait()
        finally:
            self.has_left = True
            self._on_leave()


class Process:
    """It is its worker's `Environment`, and its `Peers`."""

    def __init__(self, host: Host, url: str, topic: Topic, settings: Settings) -> None:
        self._host, self._brokers, self.url = host, host.brokers, url
        self.loop, self.membership = Loop(self._brokers.scheduler), _Membership(url, self._on_leave)
        self.alive = True
        self._log = SimulatedLog(self._brokers, self, self._before_write)
        self._context = contextvars.copy_context()
        self._context.run(listener.set, host.on_warning)
        self._tasks: dict[asyncio.Task[Any], None] = {}  # in order, as a set is not
        self.worker = JobWorker(topic, settings, self, self._log)
        self.gatherer = Gatherer(self.worker, self)
        self.spawn(self.worker.run(url))

    def spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        """Run something in this process. If it raises, the process exits."""
        task = self.loop.create_task(work, context=self._context.copy())
        self._tasks[task] = None
        task.add_done_callback(self._on_done)

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        error = failure_of(task)
        if error and self.alive:
            self._brokers.scheduler.after(0, partial(self._exit, error))

    def _exit(self, error: BaseException) -> None:
        if self.alive:
            self._host.on_exit(self, error)

    def _on_leave(self) -> None:
        if self.alive:
            self._host.rebalance_soon()

    def kill(self) -> None:
        """Its tasks are cancelled only to free them: nothing that they do is sent any more."""
        self.alive = self.loop.stalled = False
        with outside_any_loop():
            for task in list(self._tasks):
                task.cancel()
            self.loop.run_ready()

    def _before_write(self) -> bool:
        """Whether the write must wait for the loop, which has stalled or will never send it."""
        if not self.alive:
            raise asyncio.CancelledError
        self._host.before_write(self)
        return self.loop.stalled

    # Environment

    def connect(self) -> contextlib.nullcontext[SimulatedLog]:
        return contextlib.nullcontext(self._log)

    @contextlib.asynccontextmanager
    async def enter_group(
        self, names: Names, url: str
    ) -> AsyncIterator[tuple[_Membership, _Agent]]:
        yield self.membership, _Agent()

    def executor(self, name: str) -> _Executor:
        return _Executor(self._brokers)

    def new_id(self) -> bytes:
        return self._brokers.random.randbytes(16)

    def now(self) -> int:
        return self._host.now()

    def cpu_seconds(self) -> float:
        return 0

    def collect_garbage(self) -> None:
        """It would take longer than most runs."""

    # Peers

    async def ask(self, url: str, request: ShardRequest) -> Reading:
        if (peer := self._host.find(url)) is None or self._brokers.unlucky(0.05):
            raise UnavailableError(f"the owner of shard {request.shard} does not answer at {url}")
        response: asyncio.Future[Reading | UnavailableError] = self.loop.create_future()
        peer.spawn(peer._answer(request, response))
        if isinstance(answer := await response, UnavailableError):
            raise answer
        return answer

    async def _answer(
        self, request: ShardRequest, response: asyncio.Future[Reading | UnavailableError]
    ) -> None:
        answer: Reading | UnavailableError = UnavailableError("the connection was cut")
        try:
            answer = await self.gatherer.answer(request)
        except UnavailableError as error:
            answer = error
        finally:
            if not response.done():
                response.set_result(answer)
