"""A table's aggregates, and expressions over its results: computed columns, `having` and filters.

In such an expression a name is a column's, and only inside an aggregate is it a record's field.
An aggregate that no column shows is kept all the same, under a name in parentheses.
"""

import ast
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from streamagg.aggregators.builtin import Builtin
from streamagg.algebra.aggregator import Aggregator, Filtered
from streamagg.columns.batch import Batch, Computed, Expression, fields_of, type_of
from streamagg.columns.column import Column
from streamagg.columns.fields import Field, Root
from streamagg.columns.types import Type
from streamagg.errors import UsageError, unknown
from streamagg.expressions import syntax
from streamagg.expressions.building import Builder, parse_condition, path_into
from streamagg.expressions.functions import FUNCTIONS
from streamagg.expressions.moments import Time
from streamagg.expressions.operation import spelt
from streamagg.expressions.operators import connection
from streamagg.expressions.scope import Scope
from streamagg.tables.clauses import Key, aggregator_of, without_star
from streamagg.tables.windows.window import END, FINAL, START

_OF_WINDOWS = {START: Type.TIME, END: Type.TIME, FINAL: Type.BOOLEAN}


class _Reference(Computed):
    """A column of the results, with its type."""

    def __init__(self, name: str, text: str, type: Type) -> None:
        super().__init__(text, [(Field((name,), Root.OWN), None)])
        self.type = type

    def compute(self, batch: Batch) -> Column:
        return batch.column(self.operands[0][0])


def columns_in(expression: Expression) -> set[str]:
    return {each.flat_name for each in fields_of(expression)}


@dataclass
class Outputs:
    scope: Scope
    by: Mapping[str, Key]
    windowed: bool
    shown: list[str] = field(default_factory=list)  # the aggregates and the computed columns
    aggregators: dict[str, Aggregator[Any]] = field(default_factory=dict)
    tests: dict[str, Expression] = field(default_factory=dict)  # of those that have a `where`
    computed: dict[str, Expression] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        plain = [*self.by, *self.shown]
        return [START, END, *plain, FINAL] if self.windowed else plain

    def add(self, column: str, value: object) -> None:
        if isinstance(value, str):
            with self._reading(value, may_add=True) as builder:
                is_aggregate = builder.is_aggregate(builder.root)
                value = (builder.aggregator if is_aggregate else builder.build)(builder.root)
        if isinstance(value, Computed):
            self.computed[column] = value
        else:
            self._keep(column, *self._unwrapped(column, value))
        self.shown.append(column)

    def condition(self, text: str, *, may_add: bool = False) -> Expression:
        """If it `may_add`, its aggregates need not be among the table's."""
        if not isinstance(text, str):
            raise UsageError(f"a condition is text, such as 'n > 100', not {text!r}")
        with self._reading(text, may_add=may_add) as builder:
            return builder.condition(builder.root)

    def _reading(
        self, text: str, *, may_add: bool
    ) -> contextlib.AbstractContextManager["_ResultBuilder"]:
        return _ResultBuilder.of(without_star(text), self.scope, self, may_add)

    def _unwrapped(self, column: str, value: object) -> tuple[Aggregator[Any], Expression | None]:
        """An aggregator, and the test that its rows must pass."""
        tests: list[Expression] = []
        while isinstance(value, Filtered):
            tests.insert(0, parse_condition(value.given, self.scope))
            value = value.inner
        if not isinstance(value, Aggregator):
            hint = f": write {value.__name__}()" if isinstance(value, type) else ""
            raise UsageError(f"column {column!r} needs an aggregator, not {value!r}{hint}")
        value = value.in_scope(self.scope) if isinstance(value, Builtin) else value
        return value, connection("and", tests) if tests else None

    def _keep(self, column: str, aggregator: Aggregator[Any], test: Expression | None) -> None:
        self.aggregators[column] = aggregator
        if test is not None:
            self.tests[column] = test

    def spell(self, column: str) -> str:
        """A user's aggregator goes by its class alone, since its settings may hold a secret."""
        if column in self.by or column in self.computed:
            return str(self.by.get(column, self.computed.get(column)))
        return _spell(self.aggregators[column], self.tests.get(column))

    def type(self, column: str) -> Type:
        """As far as it is known without the rows."""
        if key := self.by.get(column):
            return Type.TEXT if key.splitter else type_of(key.expression)
        if column in self.computed:
            return type_of(self.computed[column])
        if column in self.aggregators:
            aggregator = self.aggregators[column]
            return aggregator.type if isinstance(aggregator, Builtin) else Type.ANY
        return _OF_WINDOWS[column]

    def reference(self, column: str) -> Expression:
        text, aggregator = syntax.spell(Field((column,))), self.aggregators.get(column)
        if isinstance(aggregator, Builtin) and not column.isidentifier():
            text = _as_call(aggregator, self.tests.get(column))
        if (type := self.type(column)) is Type.TIME:
            return Time(_Reference(column, text, Type.TEXT), self.scope._replace(time_format=None))
        return _Reference(column, text, type)

    def of_aggregate(self, given: Aggregator[Any], *, may_add: bool) -> Expression:
        aggregator, test = self._unwrapped("", given)
        text = _spell(aggregator, test)
        column = next((each for each in self.aggregators if self.spell(each) == text), None)
        if column is None and not may_add:
            raise UsageError(
                f"the table does not keep {text}; its columns are {', '.join(self.columns)}"
            )
        if column is None:
            column = f"({text})"
            self._keep(column, aggregator, test)
        return self.reference(column)

    def of_field(self, named: Field, *, may_add: bool) -> Expression:
        columns = self.columns
        for column in str(named), named.flat_name:
            if column in columns:
                return self.reference(column)
        if named.root is Root.VALUE and (first := named.path[0]) in columns:
            return path_into(self.reference(str(first)), named.path[1:])
        if key := self.of_key(named):
            return key
        if not may_add:
            mistake = unknown("column", str(named), columns)
            raise UsageError(mistake if mistake[-1] == "?" else f"{mistake}. A text goes in quotes")
        mistake = unknown("key or earlier column", str(named), columns)
        rule = f"record's field goes inside an aggregate, as in sum({syntax.spell(named)})"
        raise UsageError(
            f"{mistake} A {rule}" if mistake[-1] == "?" else f"a {rule}, and {mistake}"
        )

    def of_key(self, expression: Expression) -> Expression | None:
        """A key may be spelt as it was defined, as in SQL."""
        keys = (name for name, key in self.by.items() if key == Key(expression))
        return next(map(self.reference, keys), None)

    def rolled_up(self, by: list[str], *, windowed: bool) -> "Outputs":
        """A column that is computed from one that is merged away goes with it."""
        keys = {column: self.by[column] for column in by}
        rest = Outputs(self.scope, keys, windowed, [], self.aggregators, self.tests)
        for column in self.shown:
            if (expression := self.computed.get(column)) is not None:
                if not columns_in(expression) <= {*rest.columns, *self.aggregators}:
                    continue
                rest.computed[column] = expression
            rest.shown.append(column)
        return rest


def _spell(aggregator: Aggregator[Any], test: Expression | None) -> str:
    name = aggregator.describe() if isinstance(aggregator, Builtin) else type(aggregator).__name__
    return name if test is None else f"{name} where {test}"


def _as_call(aggregator: Builtin[Any], test: Expression | None) -> str:
    if test is None:
        return aggregator.describe()
    return f"{aggregator.describe()[:-1]}{', ' if aggregator.fields else ''}where={spelt(test)})"


class _ResultBuilder(Builder):
    def __init__(self, tree: syntax.Tree, scope: Scope, outputs: Outputs, may_add: bool) -> None:
        super().__init__(tree, scope)
        self._of_records, self._outputs, self._may_add = Builder(tree, scope), outputs, may_add

    def is_aggregate(self, node: ast.expr) -> bool:
        return self.call(node)[0] not in ("", *FUNCTIONS)

    def aggregator(self, node: ast.expr) -> Aggregator[Any]:
        return aggregator_of(self._of_records, node)

    def argument(self, node: ast.expr) -> Expression:
        return self._as_column(super().argument(node))

    def _as_column(self, found: Expression) -> Expression:
        if isinstance(found, Field):
            return self._outputs.of_field(found, may_add=self._may_add)
        return found

    def _build(self, node: ast.expr) -> Expression:
        if self.is_aggregate(node):
            return self._outputs.of_aggregate(self.aggregator(node), may_add=self._may_add)
        try:
            return self._as_column(super()._build(node))
        except UsageError:
            with contextlib.suppress(UsageError):
                if key := self._outputs.of_key(self._of_records.build(node)):
                    return key
            raise
