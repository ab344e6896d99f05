"""Checking the fields that an aggregator reads, against the samples and against its own list."""

import contextlib
from typing import Any

from streamagg.aggregators.builtin import Builtin
from streamagg.algebra.aggregator import Aggregator, Filtered, named_fields
from streamagg.columns.batch import fields_of
from streamagg.columns.fields import OFFSET, PARTITION, RECORD, Field, parse_field
from streamagg.columns.usage import FieldUsage
from streamagg.errors import UsageError
from streamagg.testing.laws.cases import Case, Record, Sample
from streamagg.testing.laws.terms import Terms


def check_fields(aggregator: Aggregator[Any], terms: Terms, records: list[Record]) -> str | None:
    """Any aggregator keeps the laws if it is given nothing. Returns a warning, if there is one."""
    usage, read = FieldUsage(), set[Field]()
    for piece in Case([Sample(record, 0, 0) for record in records]).partitions:
        terms.state(piece).compute()
        usage |= piece.batch.usage()
        read |= piece.batch.fields_read()
    if unseen := usage.unseen():
        raise UsageError(f"no sample has the field {unseen[0]!r}; is it misspelt?")
    return _unnamed_warning(aggregator, read)


def _unnamed_warning(aggregator: Aggregator[Any], read: set[Field]) -> str | None:
    """It is no failure, since only a table of upserts takes `fields` to mean this."""
    kept = {PARTITION, OFFSET}
    while isinstance(aggregator, Filtered):
        kept.update(fields_of(aggregator.test))
        aggregator = aggregator.inner
    if (names := named_fields(aggregator)) is None or isinstance(aggregator, Builtin):
        return None
    for name in names:
        with contextlib.suppress(UsageError):
            kept.add(parse_field(name))
    if not (unnamed := read - kept):
        return None
    effect = "so a table of upserts would reject its records"
    if RECORD in unnamed:
        return f"it names its `fields` and reads whole records, {effect}. Name none."
    listed = ", ".join(sorted(map(str, unnamed)))
    return f"it reads {listed}, which its `fields` do not name, {effect}. Name all that it reads."
