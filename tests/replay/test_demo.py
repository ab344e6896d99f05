"""The demo, over hours of its own time."""

from collections import defaultdict

from streamagg.cli.commands.demo import orders, playing
from streamagg.tables.query.query import Query

NOON = 1_774_785_600
STRIDE, STRIDES = 307, 18
SPARE = 50_000  # bytes that a table may leave unused before it frees them


def test_every_table_keeps_changing_and_none_keeps_growing(monkeypatch):
    for module in orders, playing:
        monkeypatch.setattr(module, "ORDERS_A_SECOND", 2)
    answers, sizes = defaultdict(list), defaultdict(list)
    for player in playing.players():
        for start in range(NOON, NOON + STRIDE * STRIDES, STRIDE):
            player.play(start, start + STRIDE)
            for name in player.engine.job.topic.tables:
                rollup = ["gateway"] if name == "declines" else None  # too few orders to fire
                answers[name].append(str(player.engine.read(name, Query(rollup=rollup)).rows))
                sizes[name].append(player.engine.read_shard(0, name, "counts").state_bytes)
    assert len(answers) == 9
    for name, own in sizes.items():
        assert len({*answers[name][-4:]}) > 2, name
        assert max(own[-STRIDES // 3 :]) < 1.5 * max(own[: STRIDES // 3]) + SPARE, name
