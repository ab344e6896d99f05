import signal

import psutil
import pytest
from wide_job import job_file, records

PARTITIONS, TABLES = 1000, 50


@pytest.mark.timeout(600)
def test_a_job_whose_reports_outgrow_a_message_runs_and_restores(kafka, topic, tmp_path):
    kafka.create(topic, PARTITIONS)
    kafka.send(topic, records(PARTITIONS))
    flags = "--job", job_file(tmp_path, topic, TABLES), "--no-emit"
    for more in range(2):
        worker = kafka.worker(*flags)
        kafka.send(topic, records(more))
        for number in range(TABLES):
            assert worker.table(f"t{number}", timeout=500).row["n"] == PARTITIONS + more
        assert psutil.Process(worker.process.pid).memory_info().rss < 1 << 30
        assert worker.stop(signal.SIGKILL) == -signal.SIGKILL
    assert any(m.key().endswith(b"/1") for m in kafka.read(f"streamagg.{topic}._control"))
    kafka.delete(topic)
