// Views describe the page with `h`, and `render` changes only what differs, so focus, selection and
// scrolling outlive live updates. Text only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "defaultValue", "draw"]);
const described = new WeakMap(); // each node's latest description

/** An element, as in `h("a.tab", { href }, "text")`. A `key` tells it from its like siblings. */
export function h(selector, ...children) {
  const [first] = children;
  const hasProps = first?.constructor === Object && !first.selector;
  const { key, ...props } = hasProps ? children.shift() : {};
  const [tag, ...classes] = selector.split(".");
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return { selector, tag, key, props, children };
}

export function render(parent, children) {
  const restoreSelection = keepSelection();
  patchChildren(parent, children);
  restoreSelection();
}

let paint = () => {};
let requested = false;

const followers = [];

export const afterEachPaint = (follower) => followers.push(follower);

export function mount(root, view) {
  paint = () => {
    render(root, view());
    for (const follower of followers) follower();
  };
  paint();
}

/** Describe the page again, in the next frame. A hidden tab has no frames. */
export function redraw() {
  if (requested) return;
  requested = true;
  requestAnimationFrame(() => {
    requested = false;
    paint();
  });
}

function patchChildren(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [described.get(node)?.id, node]));
  const counts = new Map();
  const nodes = [children]
    .flat(Infinity)
    .filter(isShown)
    .map((child) => {
      const name = `${child.selector} ${child.key}`;
      const id = `${name} ${counts.set(name, (counts.get(name) ?? 0) + 1).get(name)}`;
      const node = old.get(id) ?? create(parent, child);
      old.delete(id);
      if (child.selector) patch(node, child);
      else if (node.data !== String(child)) node.data = child;
      described.set(node, { id, props: child.props });
      return node;
    });
  for (const node of old.values()) node.remove();
  arrange(parent, nodes);
}

const isShown = (child) => child != null && child !== false && child !== "";

function create(parent, { tag }) {
  if (!tag) return document.createTextNode("");
  const isDrawing = tag === "svg" || parent.namespaceURI === SVG;
  return isDrawing ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function patch(element, { props, children }) {
  const old = described.get(element)?.props ?? {};
  if (!props.draw) patchChildren(element, children); // a figure fills itself
  for (const name of Object.keys({ ...old, ...props })) {
    const value = props[name];
    if (PROPERTIES.has(name)) {
      if (element[name] !== value) element[name] = value;
    } else if (name.startsWith("on")) {
      element[name] = value ? thenPaint(value) : null;
    } else if (name === "style") {
      for (const rule of Object.entries(value ?? {})) element.style.setProperty(...rule);
    } else if (value !== old[name]) {
      if (value == null) element.removeAttribute(name);
      else element.setAttribute(name, value);
    }
  }
}

const thenPaint = (handler) => (event) => {
  handler(event);
  paint();
};

/** A node that moves loses the focus, so the others go around the one that has it. */
function arrange(parent, nodes) {
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place || node.contains(document.activeElement)) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** The browser drops a selection whose text moves or changes. Gives a way to put it back. */
function keepSelection() {
  const selection = getSelection();
  if (!selection || selection.isCollapsed) return () => {};
  /** @returns {any[][]} */
  const ends = () => [
    [selection.anchorNode, selection.anchorOffset],
    [selection.focusNode, selection.focusOffset],
  ];
  const size = (node) => node.length ?? node.childNodes.length;
  const kept = ends().map(([node, at]) => [node, at && at === node.length ? Infinity : at]);
  return () => {
    if (!kept.every(([node]) => node.isConnected)) return;
    /** @type {any} */
    const wanted = kept.flatMap(([node, at]) => [node, Math.min(at, size(node))]);
    if (
      ends()
        .flat()
        .some((each, i) => each !== wanted[i])
    )
      selection.setBaseAndExtent.apply(selection, wanted);
  };
}
