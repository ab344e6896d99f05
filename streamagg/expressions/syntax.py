"""The text of an expression as Python's syntax tree, which is never run.

A field may have a name that Python would refuse or normalise, such as `class` or `µs`. So each is
taken out of the text first, and a numbered name stands in for it.
"""

import ast
import re
import warnings
from collections.abc import Collection
from typing import NamedTuple

from streamagg.columns._values import encode_json
from streamagg.columns.fields import QUOTED, ROOTED, Field, FieldPath, Root, parse_field
from streamagg.errors import UsageError

LONGEST = 100_000  # characters
DEEPEST = 50

# A letter, a digit, one of _$@#, or anything past ASCII but a curly quote. It names all the rest,
# because a large class is slow to compile.
_LETTER = r"[^\x00-\x22%-/:-?\[-^`{-\x7f\u2018-\u201f]"
_NAME = rf"(?!\d){_LETTER}++"
_STEP = rf"(?:\.{_LETTER}+|\[\d+]|\[{QUOTED}])"
_KEYWORD = rf"(?:and|or|not|in|is|None|True|False|null|true|false)(?!{_LETTER}|\.)"
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    | (?P<keyword>{_KEYWORD})
    | (?<=[)\]])(?P<steps>\.{_LETTER}+{_STEP}*)
    | [rR]?(?:"(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*')(?!{_STEP})
    | (?P<field>{ROOTED}{_STEP}* | {QUOTED}{_STEP}+ | {_NAME}(?!\s*\(){_STEP}*)
    | {_NAME} | \d[\w.]* | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*'""",
    re.VERBOSE,
)
_PYTHON = {"null": "None", "true": "True", "false": "False"}
_BRANCHES, _OPERATORS = ("if", "else"), ("and", "or", "not", "in", "is")
_ENDS_OPERAND = re.compile(rf"""{_LETTER}|["'.]""").match
NO_COMMAS = "write a number with no comma, as 1000 or 0.5"
_ADVICE = {
    r"<>": "write !=",
    r"\b\d+([-/.])\d\d?\1\d": "put a date or a time in quotes, as '2026-03-29'",
    r"(?i)\slike\s": "write 'part' in f, to look for a part of a text",
    r"(?i)\sbetween\s": "write a range as 1 <= f <= 10",
    r"(?i)\(\s*distinct\s": "write distinct(f)",
    r"(?i)\)\s*as\s": "a column's name goes first, as in total=sum(f)",
    r"(?i)case\s+when|\?.*:": "write a if test else b",
    r"\sif\s(?!.*\belse\b)": "an `if` needs an `else`, which may be None",
    r"\[\*?]|\.\*": "for each member of an array, give --unnest item=items, and write item.sku",
    r"(?<![=!<>])=(?!=)": "compare with ==",
    r"[&|]|!(?!=)|\b(AND|OR|NOT|IN|IS)\b": "write and, or, not, in and is None",
    r"[\u2018-\u201f]": "use straight quotes",
    r"\d,0\d": NO_COMMAS,
    r"\w \w": 'put a field\'s name in quotes, as field("unit price")',
}


class Tree(NamedTuple):
    root: ast.expr
    fields: dict[str, Field]  # by the name that stands in for each
    source: bytes  # what the nodes' offsets count in


def starts_with_lookup(text: str, lookups: Collection[str]) -> bool:
    name, bracket, _ = text.strip().partition("[")
    return bool(bracket) and name in lookups


def parse(text: str, lookups: Collection[str] = ()) -> Tree:
    if len(text) > LONGEST:
        raise UsageError(f"an expression may have up to {LONGEST:,} characters")
    fields: dict[str, Field] = {}

    after_operand = False

    def stand_in(field: str) -> str:
        name = f"_{len(fields)}"
        fields[name] = parse_field(field)
        return name

    def in_python(token: re.Match[str]) -> str:
        """`if` and `else` are words only where no field could be."""
        nonlocal after_operand
        if token["space"]:
            return " "
        before = token.string[: token.start()].rstrip()[-1:] if token[0] in _BRANCHES else ""
        branches = before in (")", "]") or (after_operand and bool(_ENDS_OPERAND(before)))
        after_operand = not (branches or token[0] in _OPERATORS)
        if token["steps"]:
            return "." + stand_in(token[0][1:])
        if token["field"] and starts_with_lookup(token[0], lookups):
            name, bracket, rest = token[0].partition("[")
            return stand_in(name) + _TOKEN.sub(in_python, bracket + rest)
        if token["field"] and not branches:
            return stand_in(token[0])
        return _PYTHON.get(token[0], token[0])

    source = _TOKEN.sub(in_python, text).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            root = ast.parse(source, mode="eval").body
    except (RecursionError, MemoryError):
        raise too_deep() from None
    except (SyntaxError, ValueError):
        bare = re.sub(QUOTED, "", text)
        advice = (f"; {words}" for sign, words in _ADVICE.items() if re.search(sign, bare))
        raise UsageError(f"{text[:200]!r} is not an expression{next(advice, '')}") from None
    return Tree(root, fields, source.encode(errors="replace"))


def unmeant_field(name: str) -> str | None:
    """What to say of a field that no record has, if its name reads as an expression."""
    if re.search(r" if .+ else ", name):
        return f"if that is an expression, put it in parentheses: ({name})"
    return None


def too_deep() -> UsageError:
    return UsageError(f"an expression may be nested up to {DEEPEST} levels deep")


def spell(field: Field) -> str:
    """The field as it is written among operators."""
    token = _TOKEN.fullmatch(str(field))
    if field.root is not Root.VALUE or (token and token["field"]):
        return str(field)
    first, *rest = (encode_json(step).decode() for step in field.path)
    return f"field({first})" + "".join(f"[{step}]" for step in rest)


def spell_steps(steps: FieldPath) -> str:
    """A path, as it is written after a value."""
    return "".join(
        f".{step}"
        if isinstance(step, str) and re.fullmatch(_NAME, step)
        else f"[{encode_json(step).decode()}]"
        for step in steps
    )
