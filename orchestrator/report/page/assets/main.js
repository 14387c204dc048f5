// The tabs and filters, and the drawing of a state.

// `resolve` gives the parts of the state that only that view has. `update` brings a view that is on
// the screen up to date, when its filters have not changed.
const VIEWS = {
  history: { label: "History", draw: historyView, resolve: resolveHistory, update: updateHistory },
  recent: { label: "Recent changes", draw: recentView, resolve: resolveRecent },
  phases: { label: "Start and compile", draw: phasesView },
  scaling: { label: "Scaling", draw: scalingView, resolve: resolveScaling },
  baselines: { label: "Baselines", draw: baselinesView },
  roofline: { label: "Roofline", draw: rooflineView },
  distributions: { label: "Distributions", draw: distributionsView },
};
const TYPING_MILLISECONDS = 120; // a pause this long starts the search, so not every key does

const search = byId("search");
let typing; // the timer of a search that is typed and not yet shown

const selects = Object.entries(MENUS).map(([field, values]) => {
  const onchange = ({ target }) =>
    field === "machine" ? chooseMachine(target.value) : filterBy({ [field]: target.value });
  return element(
    "select",
    { id: field, ariaLabel: field, hidden: values.length < 2, onchange },
    new Option(`All ${field}s`, ""),
    values.map((value) => new Option(value, value)),
  );
});

function show(previous) {
  if (!typing) search.value = state.q;
  const view = VIEWS[state.view];
  const isSameList = ["view", ...FILTER_NAMES].every((name) => previous?.[name] === state[name]);
  if (isSameList && view.update) return view.update(previous);

  for (const select of selects) select.value = state[select.id];
  for (const tab of byId("tabs").children) tab.ariaCurrent = tab.name === state.view;
  showHeading(state.machine);
  showTiles(shownRows({ ...state, verdict: "" }), state.verdict, (verdict) => filterBy({ verdict }));
  const elsewhere = shownRows({ ...state, machine: "" }).filter((row) => !isShown(row, state));
  showHidden(elsewhere, () => chooseMachine(""));
  const shown = shownRows(state);
  replaceContent(
    byId("view"),
    shown.length ? view.draw(shown) : empty("No row matches the search and filters."),
  );
}

function stopTyping() {
  clearTimeout(typing);
  typing = undefined;
}

search.oninput = () => {
  stopTyping();
  typing = setTimeout(() => {
    stopTyping();
    filterBy({ q: search.value }, replaceAddress);
  }, TYPING_MILLISECONDS);
};
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});

byId("filters").append(...selects);
byId("tabs").append(
  ...Object.entries(VIEWS).map(([name, { label }]) =>
    element("button", { name, onclick: () => filterBy({ view: name }) }, label),
  ),
);

// The list and the focus keep clear of the toolbar, whose height depends on how it wraps.
const toolbar = document.querySelector(".toolbar");
const measureToolbar = () => document.body.style.setProperty("--toolbar", `${toolbar.offsetHeight}px`);
measureToolbar();
new ResizeObserver(measureToolbar).observe(toolbar);

startNavigation();
