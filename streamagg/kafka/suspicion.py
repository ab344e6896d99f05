"""Saying so when a worker's input does not look like what its job expects."""

import logging

from streamagg.columns.fields import METADATA
from streamagg.engine.job import Job
from streamagg.engine.processor import Outcome
from streamagg.kafka.patience import warn_seldom

log = logging.getLogger("streamagg")

_ENOUGH = 20  # records to judge by


class Suspicion:
    def __init__(self, job: Job) -> None:
        self._topic = job.topic.name
        self._unseen = {field for field in job.fields if field not in METADATA}
        self._records = self._rejected = 0

    def note(self, outcome: Outcome) -> None:
        self._unseen -= outcome.fields_seen
        self._records += outcome.records
        self._rejected += len({reject.offset for reject in outcome.rejects})
        judging = self._records >= _ENOUGH
        hopeless = judging and self._rejected > 0.9 * self._records
        if outcome.rejects:
            partition, offset, cause = min(outcome.rejects)
            example = f"{self._topic!r} partition {partition} offset {offset}: {cause}"
            if hopeless:
                advice = "Check --format and the fields' names"
                warn_seldom(
                    "hopeless", f"NEARLY EVERY RECORD IS REJECTED, such as {example}. {advice}"
                )
            else:
                warn_seldom("rejected", f"rejected {example}; the rejected topic has every one")
        if judging:
            while self._unseen and not hopeless:
                field = self._unseen.pop()
                log.warning("no record so far has the field %r; is it misspelt?", str(field))
            self._records = self._rejected = 0
