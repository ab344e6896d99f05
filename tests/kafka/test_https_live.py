"""Workers that ask each other over HTTPS, with a token."""

import certificates
from harness import eventually


def test_two_workers_answer_for_each_others_shards(kafka, topic, counting, tmp_path, monkeypatch):
    certificates.write_all(tmp_path)
    monkeypatch.setenv("STREAMAGG_TOKEN", "hush")
    monkeypatch.setenv("STREAMAGG_TLS_CA", str(tmp_path / "ca.pem"))
    kafka.create(topic, 2)
    kafka.send(topic, [{"k": n % 20} for n in range(60)])
    tls = "--tls-cert", tmp_path / "broker.crt", "--tls-key", tmp_path / "broker.key"
    workers = [counting("--shards", 2, *tls) for _ in range(2)]
    group = f"streamagg.{topic}"
    eventually(lambda: sum(bool(m.assignment.topic_partitions) for m in kafka.members(group)) == 2)
    for worker in workers:
        assert worker.url.startswith("https://")
        assert worker.table().rows == [{"k": k, "n": 3} for k in range(20)]
    job = "--topic", topic, "--by", "k", "--agg", "n=count()"
    assert "equals the log" in kafka.run("verify", *job, "--url", workers[0].url).stdout
    assert not any("Traceback" in worker.log for worker in workers)
