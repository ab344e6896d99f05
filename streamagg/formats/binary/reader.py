"""A reader turns the messages of one schema into columns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from streamagg.columns.arrays import Bytes
from streamagg.columns.column import Column
from streamagg.columns.fields import FieldPath


class Reader(ABC):
    @abstractmethod
    def parse(
        self, values: Column, paths: Sequence[FieldPath], digits: bool = False
    ) -> tuple[list[Column], Bytes]:
        """A column for each path, and for each value a fault: 0, or a code for `explain`.

        All of a value is checked, so that its fault does not depend on the paths. Nulls are passed
        over. With `digits`, a float that says more as text is kept as that text.
        """

    @abstractmethod
    def explain(self, fault: int) -> str: ...
