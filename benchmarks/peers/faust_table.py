"""The peer: a plain Faust app that keeps a count and a sum for each user in a Table.

It has what Faust's docs advise for speed: uvloop, orjson, its C extensions, and no models.
"""

import json
import sys
from pathlib import Path
from typing import Any

import faust
import uvloop


async def main(broker: str, topic: str, partitions: int, events: int, answer: Path) -> None:
    app = faust.App(
        f"faust-{topic}", broker=f"kafka://{broker}", topic_partitions=partitions, web_enabled=False
    )
    table: Any = app.Table("totals", default=lambda: (0, 0))

    @app.agent(app.topic(topic, key_type=bytes))
    async def add(orders: faust.StreamT[dict[str, Any]]) -> None:
        seen = 0
        async for order in orders:
            if not seen:
                print("started", flush=True)
            count, total = table[order["user"]]
            table[order["user"]] = count + 1, total + order["amount"]
            if (seen := seen + 1) == events:
                print("finished", flush=True)
                answer.write_text(json.dumps(dict(table)))
                print("saved", flush=True)

    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    broker, topic, partitions, events, answer = sys.argv[1:]
    uvloop.run(main(broker, topic, int(partitions), int(events), Path(answer)))
