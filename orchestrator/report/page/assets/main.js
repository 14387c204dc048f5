// The tabs and filters, and which view is shown.

const VIEWS = {
  history: ["History", historyView],
  recent: ["Recent changes", recentView],
  phases: ["Start and compile", phasesView],
  scaling: ["Scaling", scalingView],
  baselines: ["Baselines", baselinesView],
  roofline: ["Roofline", rooflineView],
  distributions: ["Distributions", distributionsView],
};
const TYPING_MILLISECONDS = 120;

const search = byId("search");
const latestMachines = unique(
  rows.filter((row) => row.runs.at(-1) === runs.length - 1).map((row) => row.machine),
);
const DEFAULTS = {
  view: "history",
  q: "",
  verdict: "",
  group: "",
  measure: "",
  machine: latestMachines.length === 1 ? latestMachines[0] : "",
};

// A narrow screen goes back to the list, which is what a filter changes.
const filteredBy = (changes) =>
  addressWith(narrow.matches ? { ...changes, row: undefined } : changes);

// The row in sight stays chosen, even if it was shown only for being the first.
function onMachine(machine) {
  const isInSight =
    byId("detail")?.checkVisibility() && byId("view").querySelector(".row[aria-current=true]");
  return addressWith(isInSight ? { machine, row: lastChosen.key } : { machine });
}

const selects = ["group", "measure", "machine"].map((field) => {
  const values = unique(rows.map((row) => row[field])).sort(byName);
  const onchange = ({ target }) => {
    location.hash =
      field === "machine" ? onMachine(target.value) : filteredBy({ [field]: target.value });
  };
  return element(
    "select",
    { id: field, ariaLabel: field, hidden: values.length < 2, onchange },
    new Option(`All ${field}s`, ""),
    values.map((value) => new Option(value, value)),
  );
});

// Every word must occur. In a word, * stands for anything, and a leading - rules rows out.
function matcher(query) {
  const occurs = (text, word) => {
    let from = 0;
    return word.split("*").every((part) => {
      const at = text.indexOf(part, from);
      from = at + part.length;
      return at >= 0;
    });
  };
  const words = query.toLowerCase().split(/\s+/);
  return (row) =>
    words.every((word) =>
      /^-./.test(word) ? !occurs(row.searched, word.slice(1)) : occurs(row.searched, word),
    );
}

function show() {
  const state = { ...DEFAULTS, ...readState() };
  const view = Object.hasOwn(VIEWS, state.view) ? state.view : DEFAULTS.view;
  search.value = state.q;
  for (const select of selects) select.value = state[select.id];
  for (const tab of byId("tabs").children) tab.ariaCurrent = tab.name === view;

  const [group, measure, machine] = selects.map((select) => select.value);
  const anywhere = rows
    .filter(matcher(state.q))
    .filter((row) => (!group || row.group === group) && (!measure || row.measure === measure));
  const isHere = (row) => !machine || row.machine === machine;
  const hasVerdict = (row) => !state.verdict || outcome(row) === state.verdict;
  const shown = anywhere.filter(isHere).filter(hasVerdict);
  showHeading(machine);
  showTiles(anywhere.filter(isHere), state.verdict, (verdict) => {
    location.hash = filteredBy({ verdict });
  });
  showHidden(
    anywhere.filter((row) => !isHere(row) && hasVerdict(row)),
    () => (location.hash = onMachine("")),
  );
  replaceContent(
    byId("view"),
    shown.length ? VIEWS[view][1](shown, machine) : empty("No row matches the search and filters."),
  );
}

// Shows a new state from its top. If that replaces what had the focus, the keyboard goes on from
// its successor, or from the row that it asked for.
function navigate() {
  const focused = document.activeElement;
  show();
  const opened = narrow.matches && document.querySelector(".opened #detail");
  if (opened) opened.scrollIntoView();
  else scrollTo(0, 0);
  if (focused.isConnected) return;
  const listed = document.querySelector(".row[tabindex='0']");
  if (narrow.matches && focused.closest("#detail") && !opened) listed?.focus();
  else (opened || byId(focused.id) || listed || byId("view")).focus({ preventScroll: true });
}

let typing;
search.oninput = () => {
  history.replaceState(null, "", filteredBy({ q: search.value }));
  clearTimeout(typing);
  typing = setTimeout(navigate, TYPING_MILLISECONDS);
};
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
history.scrollRestoration = "manual";
addEventListener("hashchange", navigate);
narrow.addEventListener("change", show);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);

byId("filters").append(...selects);
byId("tabs").append(
  ...Object.entries(VIEWS).map(([name, [label]]) =>
    element(
      "button",
      { name, onclick: () => (location.hash = filteredBy({ view: name })) },
      label,
    ),
  ),
);
// The list sticks below the toolbar, whose height depends on how it wraps.
new ResizeObserver(([{ target }]) => {
  document.body.style.setProperty("--toolbar", `${target.offsetHeight}px`);
}).observe(document.querySelector(".toolbar"));

// A link to a row opens it on its own machine.
const linked = rowWithKey(readState().row);
if (linked && DEFAULTS.machine && linked.machine !== DEFAULTS.machine) {
  history.replaceState(null, "", addressWith({ machine: readState().machine ?? linked.machine }));
}
navigate();
