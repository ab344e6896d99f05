"""The messages to produce for a block of records."""

import numpy as np

from streamagg.columns.column import NULL, TEXT, Column
from streamagg.columns.decimals import whole_as_integers
from streamagg.columns.fields import Field
from streamagg.columns.json.exact import json_texts
from streamagg.columns.needs import Need
from streamagg.files.reader import Block
from streamagg.files.rejections import Rejections
from streamagg.formats import events
from streamagg.formats.csv import Csv
from streamagg.formats.json import JsonBatch
from streamagg.formats.records import Records
from streamagg.worker.messages import Messages


def outgoing(
    block: Block, key: Field | None, limit: int, rejections: Rejections, *, as_is: bool
) -> Messages:
    """Records that cannot be read, keyed or made to fit go to `rejections` instead.

    A CSV row becomes a JSON object, and each event of a batch a message of its own. With `as_is`,
    records are not read at all.
    """
    if as_is or not isinstance(block.format, JsonBatch):
        messages, causes = _messages(block, key, limit, {}, as_is=as_is)
    else:
        found = events.cut(block.records)
        block = block._replace(
            format=block.format.of_events,
            records=Records.of(found.records.values),
            lines=block.lines[found.origins],
        )
        messages, causes = _messages(block, key, limit, found.causes, as_is=False)
        causes = {row: found.with_event_number(row, cause) for row, cause in causes.items()}
    rejections.add(block, [(int(block.lines[row]), cause) for row, cause in causes.items()])
    return messages


def _messages(
    block: Block, key: Field | None, limit: int, broken: dict[int, str], *, as_is: bool
) -> tuple[Messages, dict[int, str]]:
    """Also gives the cause for each row that is left out, which the `broken` ones are."""
    records = block.records
    messages = Messages(records.keys, records.values, {}, records.timestamps, records.headers)
    causes: dict[int, str] = {}  # by row
    rows = np.arange(len(records))
    if not as_is:
        fields = [] if key is None else [key]
        decoded = block.format.read(records, 0, fields)  # offsets are rows here
        batch, causes = decoded.batch, decoded.causes | broken
        if broken:
            batch = batch.take(~np.isin(batch.offsets, list(broken)))
        if key is not None:
            faults = batch.faults(key, Need.SCALAR)
            causes |= zip(batch.offsets[list(faults)].tolist(), faults.values(), strict=True)
            batch = batch.take(np.delete(np.arange(len(batch)), list(faults)))
        rows = batch.offsets
        keys = Column.blank(len(batch)) if key is None else batch.read(key, Need.SCALAR)
        keys = _as_text(whole_as_integers(keys) if block.of_frame else keys)
        values, faults = records.values.take(rows), {}
        if isinstance(block.format, Csv):
            values, faults = block.format.objects(values)
        messages = Messages(keys, values)
        if faults:
            causes |= zip(rows[list(faults)].tolist(), faults.values(), strict=True)
            kept = np.delete(np.arange(len(rows)), list(faults))
            messages, rows = messages.take(kept), rows[kept]
    if len(large := messages.too_large(limit)):
        causes |= dict.fromkeys(
            rows[large].tolist(), f"it is over the topic's limit of {limit:,} bytes"
        )
        messages = messages.take(np.delete(np.arange(len(messages)), large))
    return messages, causes


def keyless(messages: Messages) -> int:
    return int((messages.keys.kinds == NULL).sum())


def _as_text(keys: Column) -> Column:
    """Text stays as it is, and a number or a boolean is spelt as in JSON."""
    others = np.flatnonzero((keys.kinds != TEXT) & (keys.kinds != NULL))
    if not len(others):
        return keys
    return keys.replace(others, json_texts(keys.take(others)).compact())
