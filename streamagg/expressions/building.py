"""From text to a typed tree of expressions. Only what is listed here has a meaning."""

import ast
import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any, Self

from streamagg.columns.batch import Computed, Expression, type_of
from streamagg.columns.fields import Field, FieldPath, is_field, parse_field
from streamagg.columns.needs import Need
from streamagg.columns.types import Type
from streamagg.errors import UsageError, unknown
from streamagg.expressions import operators, paths, syntax
from streamagg.expressions.choices import Conditional
from streamagg.expressions.functions import FUNCTIONS, Call
from streamagg.expressions.joins import joined
from streamagg.expressions.operation import Constant, checked
from streamagg.expressions.scope import NO_TABLE, Scope

_ARITHMETIC: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
}
_TESTS: dict[type, str] = {ast.Eq: "==", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_OPPOSITES: dict[type, ast.cmpop] = {ast.NotEq: ast.Eq(), ast.NotIn: ast.In(), ast.IsNot: ast.Is()}
_CLOCKS = "now", "today", "current_date", "current_time", "current_timestamp"


def refuse_clock(function: str) -> None:
    if function in _CLOCKS:
        raise UsageError(
            f"there is no {function}(): expressions have no clock, so that a log always gives the "
            "same table. For a recent span, give --trailing, or put a time in a query's filter"
        )


def parse_value(text: str | Expression, scope: Scope = NO_TABLE) -> Expression:
    """What can name a field does, as `unit price` and `user-id` can. The rest is computed."""
    if isinstance(text, Field | Computed):
        return text
    if not isinstance(text, str) or (
        is_field(text)
        and not re.search(r"^not | (None|null)$", text)
        and not syntax.starts_with_lookup(text, scope.lookups or ())
    ):
        return parse_field(text)
    with Builder.of(text, scope) as builder:
        return builder.argument(builder.root)


def parse_condition(text: str | Expression, scope: Scope = NO_TABLE) -> Expression:
    if isinstance(text, Field | Computed):
        return text
    if not isinstance(text, str):
        raise UsageError(f"a condition is text, such as 'amount > 0', not {text!r}")
    with Builder.of(text, scope) as builder:
        return builder.condition(builder.root)


class Builder:
    def __init__(self, tree: syntax.Tree, scope: Scope) -> None:
        self.root, self._fields, self._source = tree
        self._scope, self._depth = scope, 0

    @classmethod
    @contextlib.contextmanager
    def of(cls, text: str, scope: Scope = NO_TABLE, *more: Any) -> Iterator[Self]:
        """A mistake that is found inside is shown with the text."""
        builder = cls(syntax.parse(text, scope.lookups or ()), scope, *more)
        try:
            yield builder
        except UsageError as error:
            raise UsageError(f"in {text[:200]!r}: {error}") from None

    def call(self, node: ast.expr) -> tuple[str, list[ast.expr], dict[str, ast.expr]]:
        """The function's name, arguments and named arguments, if it is a call."""
        match node:
            case ast.Call(ast.Name(name), arguments, keywords) if name not in self._fields:
                named = {str(self._fields.get(str(k.arg))): k.value for k in keywords}
                if len(named) < len(keywords):
                    raise UsageError("an argument is named twice")
                return name.lower(), arguments, named
        return "", [], {}

    def argument(self, node: ast.expr) -> Expression:
        """Quoted text on its own names a field."""
        match node:
            case ast.Constant(str(name)):
                return Field((name,))
        return self.build(node)

    def condition(self, node: ast.expr) -> Expression:
        return checked(self.build(node), Need.TRUTH)[0]

    def number(self, node: ast.expr) -> Any:
        found = self.build(node)
        if not (isinstance(found, Constant) and type(found.value) in (int, float)):
            raise UsageError(f"it takes a number where it has {found}")
        return found.value

    def build(self, node: ast.expr) -> Expression:
        if self._depth >= syntax.DEEPEST:
            raise syntax.too_deep()
        self._depth += 1
        expression = self._build(node)
        self._depth -= 1
        return expression

    def _build(self, node: ast.expr) -> Expression:
        build, scope = self.build, self._scope
        match node:
            case ast.Name(name) if name in self._fields:
                return self._fields[name]
            case ast.Constant(bool() | int() | float() | str() | None as value):
                return _constant(value, self._text(node))
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number) as inner):
                return _constant(-number, f"-{self._text(inner)}")
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, inner):
                word = "-" if isinstance(sign, ast.USub) else "+"
                return operators.calculation(word, Constant(0), build(inner), scope)
            case ast.UnaryOp(ast.Not(), inner):
                return operators.negation(build(inner))
            case ast.BinOp(a, sign, b) if type(sign) in _ARITHMETIC:
                return operators.calculation(_ARITHMETIC[type(sign)], build(a), build(b), scope)
            case ast.BoolOp(word, parts):
                return operators.connection(type(word).__name__.lower(), map(build, parts))
            case ast.Compare(first, signs, rest):
                pairs = zip(signs, itertools.pairwise([first, *rest]), strict=True)
                return operators.connection("and", (self._test(s, *pair) for s, pair in pairs))
            case ast.IfExp(test, a, b):
                return Conditional(build(a), build(test), build(b), scope)
            case ast.Call(ast.Name(name), arguments, keywords) if name not in self._fields:
                return self._function(name.lower(), arguments, keywords)
            case ast.Attribute() | ast.Subscript():
                return self._inside(node)
            case ast.BinOp(_, ast.BitAnd() | ast.BitOr(), _) | ast.UnaryOp(ast.Invert(), _):
                raise UsageError("write and, or and not, in place of &, | and ~")
            case ast.Tuple([_, *_]):
                raise UsageError(
                    "a comma goes only between arguments, or in a list after `in`; "
                    + syntax.NO_COMMAS
                )
        raise UsageError(
            "an expression has only fields, constants, + - * / // %, comparisons, in, is None, "
            "and, or, not, if and else, indexes, slices, and functions, as in upper(f)"
        )

    def _text(self, node: ast.expr) -> str:
        return self._source[node.col_offset : node.end_col_offset].decode()

    def _function(self, name: str, nodes: list[ast.expr], named: list[ast.keyword]) -> Expression:
        if name in self._scope.aggregates:
            raise UsageError(
                f"{name} is an aggregate, and this is worked out for each record. A test on "
                "aggregates is a --having; to aggregate only some records, write count(where=TEST)"
            )
        refuse_clock(name)
        if name not in FUNCTIONS:
            raise UsageError(unknown("function", name, FUNCTIONS))
        function = FUNCTIONS[name]
        function.check_count(-1 if named else len(nodes))
        first = self.argument if function.quotes_name_field else self.build
        arguments = [*map(first, nodes[:1]), *map(self.build, nodes[1:])]
        return function.build(Call(name, arguments, self._scope))

    def _inside(self, node: ast.expr) -> Expression:
        steps: FieldPath = ()
        while not self._is_lookup(node) and (last := self._last_steps(node)):
            node, steps = last[0], last[1] + steps
        match node:
            case ast.Subscript(ast.Name(name), key) if self._is_lookup(node):
                return joined(str(self._fields[name]), self.build(key), steps, self._scope)
            case _ if steps:
                return path_into(self.build(node), steps)
            case ast.Subscript(whole, ast.Slice(start, stop, None)):
                bounds = (None if bound is None else self.build(bound) for bound in (start, stop))
                return paths.part(self.build(whole), *bounds)
            case ast.Subscript(whole, ast.UnaryOp(ast.USub(), ast.Constant(int(index)))):
                return paths.item(self.build(whole), -index)
        raise UsageError("an index is a whole number or quoted text, and a slice is f[a:b]")

    def _is_lookup(self, node: ast.expr) -> bool:
        match node:
            case ast.Subscript(_, ast.Slice()):
                return False
            case ast.Subscript(ast.Name(name), ast.Constant() | ast.UnaryOp(_, ast.Constant())):
                return str(self._fields.get(name)) in (self._scope.lookups or ())
            case ast.Subscript(ast.Name(name)):
                return name in self._fields
        return False

    def _last_steps(self, node: ast.expr) -> tuple[ast.expr, FieldPath] | None:
        match node:
            case ast.Attribute(whole, name) if name in self._fields:
                return whole, self._fields[name].path
            case ast.Subscript(whole, ast.Constant(str() | int() as step)):
                return whole, (step if isinstance(step, str) else int(step),)
        return None

    def _test(self, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> Expression:
        if type(sign) in _OPPOSITES:
            return operators.negation(self._test(_OPPOSITES[type(sign)], left, right))
        a = self.build(left)
        if isinstance(sign, ast.In):
            return self._membership(a, right)
        b = self.build(right)
        if not isinstance(sign, ast.Is):
            return operators.comparison(_TESTS[type(sign)], a, b, self._scope)
        if not (isinstance(b, Constant) and b.value is None):
            raise UsageError("`is` goes only with None; compare other values with ==")
        return operators.is_null(a)

    def _membership(self, member: Expression, node: ast.expr) -> Expression:
        if isinstance(node, ast.Tuple | ast.List | ast.Set):
            return operators.among(member, [self.build(each) for each in node.elts], self._scope)
        if not isinstance(whole := self.build(node), Constant):
            return operators.inside(member, whole)
        if not self._source[: node.col_offset].rstrip().endswith(b"("):
            raise UsageError(f"`in` takes a list, as in [{whole}], or a field")
        return operators.among(member, [whole], self._scope)


def _constant(value: Any, source: str) -> Constant:
    with contextlib.suppress(OverflowError, UnicodeError):
        if not isinstance(value, int | float) or math.isfinite(value):
            return Constant(value, source if value else "")
    raise UsageError("a constant must be a finite number, or valid text")


def path_into(whole: Expression, steps: FieldPath) -> Expression:
    if isinstance(whole, Field):
        return whole._replace(path=whole.path + steps)
    if isinstance(whole, paths.Path):
        return paths.Path(whole.whole, whole.steps + steps, in_text=whole.in_text)
    if isinstance(index := steps[0], int):
        item = paths.item(whole, index)
        return path_into(item, steps[1:]) if steps[1:] else item
    if type_of(whole) is not Type.ANY:
        raise UsageError(f"{whole} is no object; to read the JSON in a text, put it in json(...)")
    return paths.Path(whole, steps)
