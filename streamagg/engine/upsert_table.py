"""A shard's table of upserts, which stops when its input no longer says what its rows are."""

from collections.abc import Mapping

from streamagg.columns.column import Column
from streamagg.columns.keys import _keys
from streamagg.columns.unfit import brief
from streamagg.engine.shard_table import ShardTable
from streamagg.job.inputs import topic_of
from streamagg.job.position import unlabelled
from streamagg.tables.assembly.upsert import UpsertAssembly
from streamagg.tables.state import StoredState, TableState
from streamagg.tables.upserts.state import SecondInputError


class UpsertShardTable(ShardTable):
    _assembly: UpsertAssembly

    def __init__(self, state: TableState, starts: Mapping[int, int], *, emitting: bool) -> None:
        super().__init__(state, starts)
        self._emitting = emitting

    def _comb(self, stored: StoredState) -> None:
        input = stored.upserts.input
        if stored.upserts.truncates and self._has_siblings(input):
            self._stop(
                f"{self._named(input)} has a truncate event, and nothing says which records of the "
                "other partitions came before it. For a live job, stop the workers, run "
                "`streamagg reset`, and start them with --from a time just after the truncate"
            )
            return
        try:
            super()._comb(stored)
        except SecondInputError as error:
            self._stop(
                f"the key {self._spelt(error.key)} is in {self._named(error.first)} and in "
                f"{self._named(input)}, and nothing says which of its records is the later. "
                f"{self._advice()}"
            )
        if not self._emitting:
            self._assembly.forget_the_gone(emitting=False)

    def stand_by(self, floor: int) -> None:
        """If this copy comes to emit, its sweep finds the groups that have gone."""
        self._assembly.forget_the_gone(emitting=False)

    def _stop(self, cause: str) -> None:
        """Every owner meets it at the same partial, so the log says it already."""
        self.lose(cause, logged=True)

    def _partition(self, input: int) -> tuple[str, int]:
        return unlabelled(self._roster.label(input))

    def _has_siblings(self, input: int) -> bool:
        topic = topic_of(self._partition(input)[0])
        others = self.frontiers.keys() - {input}
        return any(topic_of(self._partition(other)[0]) == topic for other in others)

    def _spelt(self, key: Column) -> str:
        if self.table.upsert and self.table.upsert.key is not None:
            return brief(_keys.decode(key, 1)[0].to_list()[0])
        return brief(key.to_list()[0].decode(errors="backslashreplace"))

    def _advice(self) -> str:
        key = self.table.upsert and self.table.upsert.key
        remedy = (
            "Partitions may have been added, or two producers may partition keys differently"
            if key is None
            else f"Key the topic by {key}, as `streamagg produce --key` does"
        )
        return (
            f"{remedy}. Write the rows to a new topic that keeps each key in one partition, and "
            "run the job on that"
        )
