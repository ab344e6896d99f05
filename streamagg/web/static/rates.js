// Records a second, from how the offsets have moved lately.

const SPAN = 5000;
const SHORTEST_SPAN = 500;
const histories = new Map(); // each table's offsets, from the last before the span

/** By more than a second's records, which is more than is on its way. */
export const isBehind = (lag, rate) => lag > (rate ?? 0);

export const forgetOffsets = () => histories.clear();

export function noteOffsets(table) {
  const time = performance.now();
  const offsets = new Map(table.partitions.map((each) => [each.partition, each.offset]));
  const history = [...(histories.get(table.name) ?? []), { time, offsets }];
  histories.set(table.name, history.slice(lastBefore(history, time - SPAN)));
}

const lastBefore = (history, time) =>
  Math.max(
    0,
    history.findLastIndex((s) => s.time <= time),
  );

/** Of some partitions together. Null until there is something to go by. */
export function rateOf(table, partitions = table.partitions) {
  const history = histories.get(table.name);
  if (!history) return null;
  const now = performance.now();
  const { time, offsets } = history[lastBefore(history, now - SPAN)];
  if (now - time < SHORTEST_SPAN) return null;
  let records = 0;
  for (const { partition, offset } of partitions) {
    records += Math.max(0, Number(BigInt(offset) - BigInt(offsets.get(partition) ?? offset)));
  }
  return (1000 * records) / Math.min(SPAN, now - time);
}
