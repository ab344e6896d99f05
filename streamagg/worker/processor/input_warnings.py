"""Saying so when a worker's input does not look like what its job expects."""

import logging

from streamagg.columns.column import NULL
from streamagg.columns.usage import FieldUsage
from streamagg.engine.step import Outcome
from streamagg.formats.advice.misreadings import Misreadings
from streamagg.formats.advice.rejects import Advice
from streamagg.formats.events import event_number
from streamagg.formats.records import Records
from streamagg.job.job import Job
from streamagg.job.suggestions import suggest
from streamagg.runtime.retry import warn_seldom

logger = logging.getLogger("streamagg")

_ENOUGH = 20  # records to judge the share of rejects by


class InputWarnings:
    def __init__(self, job: Job) -> None:
        self._job, self._format = job, job.format
        self._usage = FieldUsage()
        self._misreadings = Misreadings(
            job.fields, [each.describe() for each in job.tables.values()]
        )
        self._advice, self._advised = Advice(), set[str]()
        self._suspected: set[str] = set()
        self._records = self._rejected = 0

    def note(self, outcome: Outcome, records: Records) -> None:
        self._usage |= outcome.usage
        for field in self._usage.unseen():
            if field not in self._suspected:
                self._suspected.add(field)
                question = suggest(self._job, field, self._format, records)
                logger.warning("no record so far has the field %r; %s", field, question)
        for warning in self._misreadings.note(self._format, records):
            logger.warning("%s", warning)
        self._advice.note(self._format, (reject.cause for reject in outcome.rejects))
        rejected = {(reject.offset, event_number(reject.cause)) for reject in outcome.rejects}
        tombstones = int((records.values.kinds == NULL).sum()) if outcome.rejects else 0
        self._records += max(0, outcome.records - tombstones)  # they say nothing of the format
        self._rejected += max(0, len(rejected) - tombstones)
        judging = self._records >= _ENOUGH
        if outcome.rejects and records.origin:
            (topic, partition, *_), (_, offset, cause) = records.origin, min(outcome.rejects)
            example = f"{topic!r} partition {partition} offset {offset}: {cause}"
            if judging and self._rejected > 0.9 * self._records:
                advice = "Check --format and the fields' names"
                warn_seldom(
                    "hopeless", f"NEARLY EVERY RECORD IS REJECTED, such as {example}. {advice}"
                )
            else:
                warn_seldom("rejected", f"rejected {example}; the rejected topic has every one")
        for line in self._advice.lines():
            if line not in self._advised:
                self._advised.add(line)
                logger.warning("records are being rejected. %s", line)
        if judging:
            self._records = self._rejected = 0
