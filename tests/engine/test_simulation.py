import pytest
from simulator import MESSAGE_LIMIT, simulate

from streamagg.engine import chunks
from streamagg.engine.checkpoints import Furthest, TrimPoint
from streamagg.engine.combiner import Combiner
from streamagg.engine.processor import Processor

SEEDS = 500


@pytest.mark.parametrize("first", range(0, SEEDS, 100))
def test_every_answer_is_exact_and_the_tables_converge(first):
    worlds = [simulate(seed) for seed in range(first, first + 100)]
    assert any(log.start for world in worlds for log in world.checkpoints)
    assert any(len(world.job.tables) == 2 for world in worlds)


def test_a_stalled_processor_does_not_take_what_others_have_merged_for_lost():
    assert simulate(1497).retention == "safe"


def test_a_seed_always_gives_the_same_run():
    one, other = simulate(7), simulate(7)
    assert [log.messages for log in one.partials] == [log.messages for log in other.partials]
    assert max(len(m or b"") for log in one.partials for m in log.messages) <= MESSAGE_LIMIT


def merge_whatever_comes(merged, partial):
    return True


def never_repair(self, shard):
    pass


def send_whole(payload, attempt, place, size, split=chunks.split):
    return split(payload, attempt, place)


def name_all_attempts_alike(payload, attempt, place, size, split=chunks.split):
    return split(payload, bytes(16), place, size)


def restore_the_latest(self, offset, message):
    chunk = chunks.parse(message)
    if whole := self._chunks.add(offset, chunk):
        self.place, self.checkpoint = chunk.place, whole


def trim_without_looking(self, offset, message):
    pass


@pytest.mark.parametrize(
    ("owner", "method", "broken"),
    [
        (Combiner, "_continues", staticmethod(merge_whatever_comes)),
        (Processor, "_repair", never_repair),
        (chunks, "split", send_whole),
        (chunks, "split", name_all_attempts_alike),
        (Furthest, "add", restore_the_latest),
        (TrimPoint, "add", trim_without_looking),
    ],
    ids=[
        "frontier",
        "repair",
        "chunks",
        "unique attempts",
        "furthest checkpoint",
        "careful trimming",
    ],
)
def test_no_rule_can_be_left_out(monkeypatch, owner, method, broken):
    monkeypatch.setattr(owner, method, broken)
    with pytest.raises(AssertionError, match="seed"):
        for seed in range(SEEDS):
            simulate(seed)
