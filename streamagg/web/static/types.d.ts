// The shapes that the modules pass to each other. Only the type checker reads this file.

type Row = Record<string, any>;
type Query = Record<string, any>;
type Read = (query: Query) => Promise<Answer>;

/** In seconds. */
interface Windowing {
  size: number;
  every: number;
  zone: string;
  grace: number | null;
  kind: "fixed" | "months" | "session" | "trailing";
}

interface Partition {
  partition: number | string;
  start: number;
  offset: number;
  lag: number | null;
  partial_bytes: number | null;
}

/** A table's summary, as `GET /tables` gives it. The *shape* of a roll-up's rows is one too. */
interface Table {
  name: string;
  topic: string;
  by: string[];
  columns: string[];
  expressions: Record<string, string>;
  window: Windowing | null;
  trailing: Windowing | null;
  where: string | null;
  having: string | null;
  status: "live" | "building" | "paused" | "stopped";
  stopped: string | null;
  failed_results: string[];
  rows: number;
  state_bytes: number;
  lag: number | null;
  partitions: Partition[];
  rejected: number;
  late: number;
  missing: number;
  version: string; // changes whenever the rest does
}

interface Answer {
  rows: Row[];
  next: string | null;
  by: string[];
  columns: string[];
  types: Record<string, string>;
}

/** All that the reader has chosen on a table's page. Empty text leaves the choice to the page. */
interface View {
  rollup: string[] | null;
  filter: string[];
  search: string;
  span: string; // "all", or for sessions "latest"
  last: string;
  since: string;
  until: string;
  window: string; // whose rows are listed: its start, or "every"
  column: string; // that is drawn
  sort: string;
  ascending: boolean;
  page: number;
}

/** The time that a view covers. */
interface Span {
  picks: Query;
  windows: Row[]; // a row of each window that has any, oldest first
  hasEarlier: boolean; // windows, which are left out
}

/** One page of a view's rows. */
interface Listing {
  rows: Row[];
  start: number; // how many rows come before them
  size: number; // of a full page
  hasMore: boolean;
  picks: Query; // give the rows of every page, in key order
  query: Query; // gives these rows in their order, after those of the earlier pages
  order: { sort: string; ascending: boolean } | null; // null if they go by window and key
  window: Row | null; // the one that they are all of
  scale: { column: string; values: any[] } | null; // of the bars, on every page
  removed: { row: Row; time: number }[];
}

interface Series {
  lines: { id: string; row: Row; values: Map<string, any> }[]; // by the start of each window
  keys: number; // how many there are
  hasMoreKeys: boolean; // than were counted
  isByPeak: boolean;
  absent: 0 | null; // the value of a key that has no row in a window
}

interface Asked {
  view: View;
  shape: Table;
  column: string | undefined; // that is drawn
  span: Span;
}

/** What was asked, with what was answered. A picture is drawn from this alone. */
interface Result extends Asked {
  listing: Listing | null;
  series: Series | null;
  outline: any[] | null; // the hull of all keys together
}

/** A place on an axis of windows. An empty one has the windows on each side of its gap. */
interface Slot {
  window?: Row;
  before?: Row;
  after?: Row;
  isCut?: boolean;
  final: boolean;
}
