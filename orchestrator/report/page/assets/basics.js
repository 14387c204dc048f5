// The page's data, and the making of text and elements.
"use strict";

const byId = (id) => document.getElementById(id);
const { runs, rows, sweeps, contests, tieWithin } = JSON.parse(byId("content").textContent);
const narrow = matchMedia("(max-width: 900px)"); // as in page.css

const latestSeconds = (row) => row.seconds.at(-1);
const outcome = (row) => row.verdict?.outcome ?? "unmeasured";
const outcomeName = (name) => (name === "unmeasured" ? "not measured" : name);
const unique = (values) => [...new Set(values)];
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const byName = new Intl.Collator("en", { numeric: true }).compare;

const OWN = "code under test";
const nameWithBaseline = (row) => row.benchmark + (row.baseline === null ? "" : ` @${row.baseline}`);
const fullName = (row) =>
  joined(nameWithBaseline(row), row.params, row.measure !== "steady" && row.measure, row.distinction);
const byMachine = (items, rowOf = (row) => row) =>
  [...Map.groupBy(items, (item) => rowOf(item).machine)].sort(([a], [b]) => byName(a, b));
const day = (run) => run.started.slice(0, 10);
const moment = (run) => run.started.replace("T", " ").replace("Z", " UTC");
const shortCommit = (run) => (run.commit ? run.commit.slice(0, 8) + (run.dirty ? "+" : "") : "");

// Names the span between two runs by their commits, or by date if those do not tell them apart.
function commitRange({ since, until }) {
  const ends = [runs[since], runs[until]];
  const [from, to] = ends.map(shortCommit);
  return from && to && from !== to ? `${from}..${to}` : ends.map(moment).join(" to ");
}

function scaled(value, units) {
  const rounded = Number(value.toPrecision(3));
  const [scale, name] = units.find(([size]) => rounded >= size) ?? units.at(-1);
  return `${(rounded / scale).toPrecision(3)} ${name}`;
}

const TIME_UNITS = [
  [1, "s"],
  [1e-3, "ms"],
  [1e-6, "µs"],
  [1e-9, "ns"],
];
const PREFIXES = [
  [1e15, "P"],
  [1e12, "T"],
  [1e9, "G"],
  [1e6, "M"],
  [1e3, "k"],
  [1, ""],
];
const duration = (seconds) =>
  seconds >= 999.5 ? `${Math.round(seconds)} s` : scaled(seconds, TIME_UNITS);
const rate = (value, unit) => scaled(value, PREFIXES) + unit;
const errorText = (error) => (error === 0 ? "0" : error.toExponential(1));
const NOT_RECORDED = "not recorded";
const recorded = (value, text) => (value === null ? NOT_RECORDED : text(value));
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function memory(bytes) {
  const power = [4, 3, 2, 1].find((each) => bytes >= 1024 ** each);
  if (!power) return `${bytes} B`;
  const size = bytes / 1024 ** power;
  return `${size.toFixed(size < 10 ? 2 : size < 100 ? 1 : 0)} ${"KMGT"[power - 1]}iB`;
}

function change(ratio) {
  if (!Number.isFinite(ratio)) return "";
  if (ratio >= 3) return `${ratio.toFixed(1)}×`;
  return (ratio < 1 ? "−" : "+") + percent(Math.abs(ratio - 1));
}

// Makes a DOM element from a tag and its classes, as in "div.card.wide". Children are appended as
// nodes or as text, never parsed, and those that are false or empty are left out.
function element(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const card = (title, caption, ...body) =>
  element("section.card", {}, element("h2", {}, title), element("p.faint", {}, caption), ...body);
const empty = (text) => element("p.empty", {}, text);
const link = (href, text) => element("a", { href }, text);
const rowLink = (row) => link(addressOf(row), fullName(row));

// A narrow screen has no room for a table's headings, so there each cell names its own column.
const columnName = (name) => element("span.column", {}, `${name} `);

function figureTable(kind, headings, lines) {
  const cells = headings.map((name) => element("th.figure", {}, name));
  const heading = element("tr.headings", {}, cells);
  return element("div.scroll", {}, element(`table.${kind}`, {}, heading, lines));
}
