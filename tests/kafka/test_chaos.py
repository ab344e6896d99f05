import numpy as np
import pytest
from chaos import Chaos, three_brokers
from chaos_count import Table, wrong_groups


@pytest.mark.timeout(420)
def test_a_short_chaos_run_ends_exact(java, tmp_path):
    faults = ["add_table", "kill_worker", "kill_broker", "stall_worker", "change_table"]
    faults += ["stop_worker", "roll_back", "add_table", "drop_table", "add_table"]
    with three_brokers() as brokers, Chaos(brokers, tmp_path, seed=0) as chaos:
        assert chaos.run(faults) > 1000


def test_the_check_of_an_answer_notices_a_missing_row():
    k, v, t = [0, 1, 0], [1, 2, 3], [10_000, 11_000, 15_000]
    earlier, later = (Table(2, True).rows([np.array([k, v, t])[:, :end]]) for end in (2, 3))
    first, second, third = later.values()
    assert wrong_groups([first, second, third], [earlier, later]) == {}
    assert wrong_groups([first, second], [earlier, later]) == {}
    assert wrong_groups([first, third], [earlier, later]) == {1: []}
    assert wrong_groups([second, third], [earlier, later]) == {0: [third]}
