"""Live, exact tables from Kafka topics.

The names here and in `streamagg.sequences`, `streamagg.spark` and `streamagg.testing` are the
public API. Every other module is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamagg.aggregators.approx_distinct import ApproxDistinct as ApproxDistinct
    from streamagg.aggregators.arg_extremes import ArgMax as ArgMax
    from streamagg.aggregators.arg_extremes import ArgMin as ArgMin
    from streamagg.aggregators.collect import Collect as Collect
    from streamagg.aggregators.count import Count as Count
    from streamagg.aggregators.diameter import Diameter as Diameter
    from streamagg.aggregators.distinct import Distinct as Distinct
    from streamagg.aggregators.ends import First as First
    from streamagg.aggregators.ends import Last as Last
    from streamagg.aggregators.extremes import Max as Max
    from streamagg.aggregators.extremes import Min as Min
    from streamagg.aggregators.forest import Forest as Forest
    from streamagg.aggregators.frequent import Frequent as Frequent
    from streamagg.aggregators.hull import Hull as Hull
    from streamagg.aggregators.majority import Majority as Majority
    from streamagg.aggregators.quantile import Quantile as Quantile
    from streamagg.aggregators.stddev import Stddev as Stddev
    from streamagg.aggregators.totals import Mean as Mean
    from streamagg.aggregators.totals import Sum as Sum
    from streamagg.algebra.aggregator import Aggregator as Aggregator
    from streamagg.algebra.aggregator import Fold as Fold
    from streamagg.algebra.elementwise import Elementwise as Elementwise
    from streamagg.columns.batch import Batch as Batch
    from streamagg.embedded.worker import Worker as Worker
    from streamagg.engine.answer import Answer as Answer
    from streamagg.engine.answer import Changes as Changes
    from streamagg.errors import StreamaggError as StreamaggError
    from streamagg.errors import UnavailableError as UnavailableError
    from streamagg.errors import UsageError as UsageError
    from streamagg.job.position import Position as Position
    from streamagg.job.topic import Topic as Topic
    from streamagg.kafka.producer import AsyncProducer as AsyncProducer
    from streamagg.kafka.producer import Producer as Producer
    from streamagg.tables.windows.window import Session as Session
    from streamagg.tables.windows.window import Trailing as Trailing
    from streamagg.tables.windows.window import Window as Window
    from streamagg.web.client.client import AsyncClient as AsyncClient
    from streamagg.web.client.client import Client as Client
    from streamagg.web.client.sql_answer import SqlAnswer as SqlAnswer

# Imported on first use, so that a command loads only what it runs.
_MODULES = {
    "aggregators.approx_distinct": ["ApproxDistinct"],
    "aggregators.arg_extremes": ["ArgMax", "ArgMin"],
    "aggregators.collect": ["Collect"],
    "aggregators.count": ["Count"],
    "aggregators.diameter": ["Diameter"],
    "aggregators.distinct": ["Distinct"],
    "aggregators.ends": ["First", "Last"],
    "aggregators.extremes": ["Max", "Min"],
    "aggregators.forest": ["Forest"],
    "aggregators.frequent": ["Frequent"],
    "aggregators.hull": ["Hull"],
    "aggregators.majority": ["Majority"],
    "aggregators.quantile": ["Quantile"],
    "aggregators.stddev": ["Stddev"],
    "aggregators.totals": ["Mean", "Sum"],
    "algebra.aggregator": ["Aggregator", "Fold"],
    "algebra.elementwise": ["Elementwise"],
    "columns.batch": ["Batch"],
    "embedded.worker": ["Worker"],
    "engine.answer": ["Answer", "Changes"],
    "job.position": ["Position"],
    "job.topic": ["Topic"],
    "errors": ["StreamaggError", "UnavailableError", "UsageError"],
    "kafka.producer": ["AsyncProducer", "Producer"],
    "tables.windows.window": ["Session", "Trailing", "Window"],
    "web.client.client": ["AsyncClient", "Client"],
    "web.client.sql_answer": ["SqlAnswer"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
_PUBLIC_MODULES = ["sequences", "spark", "testing"]

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name in _PUBLIC_MODULES:
            return importlib.import_module(f"streamagg.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'streamagg' has no attribute {name!r}")
        return getattr(importlib.import_module(f"streamagg.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, *_PUBLIC_MODULES]
