"""Spark on loopback: one session for all the tests, which ends with their process."""

import functools
import os
import shutil
import sys
from datetime import UTC, datetime

import pytest
from broker import BRIEF

KAFKA_SOURCE = (
    "key binary, value binary, topic string, partition int, offset long, timestamp timestamp, "
    "timestampType int"
)


@functools.cache
def session():
    if not shutil.which("java"):
        pytest.skip("Spark needs Java 17; not found: java")
    sql = pytest.importorskip("pyspark.sql", reason="PySpark is not installed")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": " ".join(BRIEF),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return sql.SparkSession.builder.config(map=settings).getOrCreate()


def kafka_source(messages):
    """The DataFrame that Spark reads from a topic, given its messages as a dump lists them."""

    def row(partition, offset, value, key=None, timestamp=0):
        key, value = (None if text is None else text.encode() for text in (key, value))
        return key, value, "t", partition, offset, datetime.fromtimestamp(timestamp / 1000, UTC), 0

    return session().createDataFrame([row(**message) for message in messages], KAFKA_SOURCE)
