// Laying out a forest: each tree runs left to right from near its centre, with a row for each leaf.
// Roots and the order of branches carry over from the layout before, so the picture stays put.

import { json } from "./values.js";

const MOST_EDGES = 20_000; // the lightest, which are looked at

/**
 * As much as fits in so many rows and levels, from the centres of the largest trees outwards.
 * Gives `nodes` of `{ id, value, parent, weight, children, depth, row, hasMore }`, parents first.
 */
export function layOut(edges, room, before = { nodes: /** @type {any[]} */ ([]) }) {
  const graph = graphOf(edges.slice(0, MOST_EDGES));
  const ranks = new Map(before.nodes.map((node, rank) => [node.id, rank]));
  const oldRoots = new Set(before.nodes.filter((node) => !node.parent).map((node) => node.id));
  const byAge = (a, b) => (ranks.get(a.id) ?? ranks.size) - (ranks.get(b.id) ?? ranks.size);

  const roots = [];
  let rowsLeft = room.rows;
  for (const tree of treesOf(graph).sort((a, b) => b.length - a.length)) {
    if (rowsLeft-- < 1) break;
    const [root, ...rest] = walk(graph, rootOf(graph, tree, oldRoots));
    const kept = new Set([root]);
    for (const node of rest.filter((each) => each.depth <= room.depth)) {
      const needsRow = node.parent.children.length > 0;
      if (!kept.has(node.parent) || (needsRow && rowsLeft < 1)) continue;
      if (needsRow) rowsLeft--;
      node.parent.children.push(node);
      kept.add(node);
    }
    roots.push(root);
  }

  const nodes = [];
  let rows = 0;
  const place = (node) => {
    nodes.push(node);
    const { children } = node;
    node.hasMore = graph.get(node.id).links.length > children.length + (node.parent ? 1 : 0);
    children.sort(byAge).forEach(place);
    node.row = children.length ? (children[0].row + children.at(-1).row) / 2 : rows++;
  };
  roots.sort(byAge).forEach(place);
  return { nodes, rows, depth: Math.max(0, ...nodes.map((node) => node.depth)) };
}

function graphOf(edges) {
  const graph = new Map();
  for (const [u, v, weight] of edges) {
    const ids = [json(u), json(v)];
    [u, v].forEach((value, end) => {
      if (!graph.has(ids[end])) graph.set(ids[end], { value, links: [] });
      graph.get(ids[end]).links.push([ids[1 - end], weight]);
    });
  }
  return graph;
}

/** The nodes of a tree, the nearest to its root first. @returns {any} */
function walk(graph, root) {
  const node = (id, parent, weight) => {
    const depth = parent ? parent.depth + 1 : 0;
    return { id, value: graph.get(id).value, parent, weight, depth, children: [] };
  };
  const nodes = [node(root)];
  for (const each of nodes) {
    for (const [id, weight] of graph.get(each.id).links) {
      if (id !== each.parent?.id) nodes.push(node(id, each, weight));
    }
  }
  return nodes;
}

function treesOf(graph) {
  const trees = [];
  const unseen = new Set(graph.keys());
  for (const id of unseen) {
    trees.push(walk(graph, id));
    for (const node of trees.at(-1)) unseen.delete(node.id);
  }
  return trees;
}

/** The middle of the longest path, unless an old root is nearly as central. */
function rootOf(graph, tree, oldRoots) {
  let centre = walk(graph, tree.at(-1).id).at(-1);
  const radius = Math.ceil(centre.depth / 2);
  while (centre.depth > radius) centre = centre.parent;
  const isOld = (node) => oldRoots.has(node.id) && node.depth <= 1 + radius / 4;
  return (walk(graph, centre.id).find(isOld) ?? centre).id;
}
