// The frame around every page: routes, the state of the connection, and the token.

import { isToken, token } from "./api.js";
import { connect, connection } from "./connection.js";
import { afterEachPaint, h, mount, redraw } from "./dom.js";
import { clock } from "./format.js";
import { address, focus } from "./navigation.js";
import { overview } from "./overview.js";
import { icon, problem, sentence } from "./parts.js";
import { rejectedPage } from "./rejected.js";
import { tablePage } from "./table.js";
import { otherTheme, switchTheme } from "./theme.js";
import { tip } from "./tips.js";
import { linkTo, viewOf } from "./view.js";

const STATES = {
  connecting: "Connecting",
  live: "Live",
  waiting: "Waiting",
  disconnected: "Disconnected",
  locked: "Locked",
};

function app() {
  const { name, part, parameters } = address();
  const tables = connection.state === "locked" ? null : connection.tables;
  const isStale = Boolean(tables) && connection.state !== "live";
  const title = name ? `${name} · streamagg` : "streamagg";
  if (document.title !== title) document.title = title;
  return [
    h("button.skip", { onclick: () => focus("h1") }, "Skip to the content"),
    topBar(tables, name),
    h("div.banners", { role: "status" }, isStale && banner()),
    h(
      "main",
      { key: `${name} ${part}`, class: isStale && "stale", "aria-busy": connection.state === "connecting" },
      tables ? page(tables, name, part, parameters) : threshold(),
    ),
    tip(),
  ];
}

function topBar(tables, current) {
  const tab = (href, label, isCurrent) =>
    h("a", { key: href, href, "aria-current": isCurrent ? "page" : null }, label);
  const label = `Switch to the ${otherTheme()} theme`;
  return h(
    "header.top",
    h("p.brand", h("img", { src: "static/icon.svg", alt: "" }), "streamagg"),
    h(
      "nav",
      { "aria-label": "Tables" },
      tables && tab("#/", "Overview", !current),
      tables?.map((table) => tab(linkTo(table), table.name, table.name === current)),
    ),
    h("p.status", { class: connection.state, role: "status" }, STATES[connection.state]),
    h("button.quiet", { onclick: switchTheme, "aria-label": label, title: label }, icon(otherTheme())),
  );
}

function page(tables, name, part, parameters) {
  if (!tables.length) return notice("No tables", "This worker’s job has none.");
  if (!name) return overview(tables, parameters);
  const table = tables.find((each) => each.name === name);
  if (table)
    return part === "rejected" ? rejectedPage(table, parameters) : tablePage(table, viewOf(parameters));
  return notice("No such table", ["See the ", h("a", { href: "#/" }, "overview"), " for them all."]);
}

function cause() {
  const { state, message } = connection;
  const why = sentence(message || "the worker does not answer");
  return `${why} ${state === "waiting" ? "This page will carry on by itself." : "Reconnecting…"}`;
}

const banner = () =>
  h(
    "p.banner",
    { class: connection.state },
    h("strong", `Stale since ${clock(connection.liveAt)}.`),
    ` ${cause()}`,
  );

const notice = (title, text, ...more) =>
  h("div.notice", h("h1", { tabindex: -1 }, title), h("p", text), more);

/** What shows before there are any tables. */
function threshold() {
  if (connection.state === "locked") return tokenForm();
  if (connection.state === "connecting") return notice("Connecting…", "Asking for the tables.");
  return notice(connection.state === "waiting" ? "The worker is waiting" : "Disconnected", cause());
}

function tokenForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    const text = event.target.querySelector("input").value.trim();
    event.target.reset();
    connection.message = isToken(text)
      ? ""
      : "A token has up to 4,096 letters, digits and ASCII signs, and no spaces.";
    if (!isToken(text)) return;
    token.set(text);
    connect();
  };
  // It has no name, so that no submission can put it in a URL.
  const input = h("input", {
    type: "password",
    "aria-label": "Token",
    placeholder: "Token",
    autocomplete: "off",
    required: "",
    autofocus: "",
  });
  return notice(
    "This worker needs its token",
    ["It is the worker’s ", h("code", "STREAMAGG_TOKEN"), ". Only this tab keeps it."],
    h("form", { onsubmit }, input, h("button.primary", "Unlock")),
    problem(connection.message),
  );
}

let tabInView;

/** The tabs may not all fit, so the current one is brought to their middle. */
function showTab() {
  const tab = document.querySelector("nav [aria-current]");
  if (tab === tabInView || !(tab instanceof HTMLElement) || !tab.parentElement) return;
  tabInView = tab;
  tab.parentElement.scrollLeft = tab.offsetLeft - (tab.parentElement.clientWidth - tab.offsetWidth) / 2;
}

afterEachPaint(showTab);
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement;
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping) return;
  const search = document.querySelector("input[type=search]");
  if (!(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});
document.addEventListener("visibilitychange", connect);
setInterval(redraw, 1000); // rates fall while nothing arrives

mount(document.getElementById("app"), app);
connect();
