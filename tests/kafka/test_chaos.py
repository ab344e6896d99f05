import pytest
from chaos import Chaos


@pytest.mark.timeout(300)
def test_a_short_chaos_run_ends_exact(server, kafka, topic):
    every_kind = ["kill", "join", "stall", "restart_broker", "wake", "leave", "join"]
    assert Chaos(server, kafka, topic, seed=0).run(10, every_kind) > 1000
