// The list of rows, worst verdict first, beside the chosen one. A narrow screen shows one of the two.

const SPARK_RUNS = 60; // about as many as a sparkline's 84 pixels can show
const PAGE_ROWS = 10; // that Page Up and Page Down move by

// A row that an address names is always the one shown: the filters that would hide it are cleared.
// Where it names none, a wide screen shows a row all the same, and so the address comes to name it.
function resolveHistory(request, filters, lastKey) {
  const row = onMachine(rowsByKey.get(request.row), filters.machine);
  if (row) {
    const cleared = filtersHiding(row, filters).map((name) => [name, ""]);
    return { ...Object.fromEntries(cleared), row: row.key, zoom: resolvedZoom(row, request.zoom) };
  }
  const shown = shownRows(filters);
  if (!shown.length) return {};
  if (request.row) return { row: request.row }; // which the view says is absent
  return narrow.matches ? {} : { row: lastOrFirst(shown, lastKey).key };
}

const lastOrFirst = (shown, key) => shown.find((row) => row.key === key) ?? shown[0];

function historyView(shown) {
  const panel = element("section.card", { id: "detail", tabIndex: 0, ariaLabel: "The chosen row" });
  const split = element("div.split", {}, rowList(shown), panel);
  showChosen(split);
  return split;
}

function updateHistory(previous) {
  const split = document.querySelector(".split");
  const row = rowsByKey.get(state.row);
  if (split && previous.row !== state.row) showChosen(split);
  else if (row) updateZoom(row);
}

function showChosen(split) {
  const [list, panel] = split.children;
  const named = rowsByKey.get(state.row);
  const row = onMachine(named, state.machine);
  split.classList.toggle("opened", Boolean(state.row));
  list.mark(row);
  const onclick = () => visit({ ...state, row: "" });
  replaceContent(
    panel,
    state.row && [
      element("button.link.back", { onclick }, "← All rows"),
      row ? detail(row) : absence(named, state.row, state.machine),
    ],
  );
}

// On a narrow screen the row takes the list's place, so there it is a step for Back.
function openRow(row) {
  if (narrow.matches) return follow(addressOf(row));
  if (row.key !== state.row) adjust({ row: row.key, zoom: "" });
  const [list, panel] = document.querySelector(".split").children;
  scrollBy(0, Math.min(0, panel.getBoundingClientRect().top - list.getBoundingClientRect().top));
}

function absence(wanted, key, machine) {
  if (!wanted) return element("p.absent", {}, `This report has no row ${key}.`);
  const places = byMachine(rowsById.get(wanted.id)).map(([name]) =>
    element("li", {}, link(addressOf(onMachine(wanted, name)), name)),
  );
  return [
    element("h2", {}, fullName(wanted)),
    element("p.absent", {}, `This row was not measured on ${machine}. It has results on:`),
    element("ul.places", {}, places),
  ];
}

// Makes the list of rows. It is one stop for Tab, and the arrow keys move within it.
function rowList(shown) {
  const list = element("div.card.list", { role: "group", ariaLabel: "Rows: use the arrow keys" });
  const namesMachine = unique(shown.map((row) => row.machine)).length > 1;
  const buttons = new Map();
  for (const [name, members] of Map.groupBy(shown, outcome)) {
    list.append(element(`h3.${name}`, {}, `${outcomeName(name)} · ${members.length}`));
    for (const row of members) {
      buttons.set(row, list.appendChild(listEntry(row, namesMachine, () => openRow(row))));
    }
  }
  const order = [...buttons.keys()];
  const positionOf = (button) => order.findIndex((row) => buttons.get(row) === button);
  const stopAt = (row) => buttons.forEach((button, each) => (button.tabIndex = each === row ? 0 : -1));
  list.mark = (row) => {
    buttons.forEach((button, each) => (button.ariaCurrent = each === row));
    stopAt(row ?? lastOrFirst(order, lastKey));
  };
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: PAGE_ROWS, PageUp: -PAGE_ROWS };
  const stepOf = (event) =>
    !(event.altKey || event.ctrlKey || event.metaKey) &&
    { ...steps, End: order.length, Home: -order.length }[event.key];
  // A held key opens only the row that it ends on: browsers stop following an address that changes
  // that often.
  list.onkeydown = (event) => {
    if (!stepOf(event)) return;
    event.preventDefault();
    const to = positionOf(event.target) + stepOf(event);
    const row = order[Math.max(0, Math.min(to, order.length - 1))];
    stopAt(row);
    buttons.get(row).focus();
    if (!narrow.matches && !event.repeat) openRow(row);
  };
  list.onkeyup = (event) => {
    if (stepOf(event) && !narrow.matches) openRow(order[positionOf(event.target)]);
  };
  return list;
}

function listEntry(row, namesMachine, onclick) {
  const [kernel, ...others] = foundKernels(row, state.q);
  return element(
    `button.row.${outcome(row)}`,
    { onclick, title: row.id },
    element(
      "span.name",
      {},
      element("b", {}, nameWithBaseline(row)),
      element("span.faint", {}, subtitle(row)),
      namesMachine && element("span.faint", {}, row.machine),
    ),
    sparkline(row.seconds.slice(-SPARK_RUNS)),
    element("span.figure.time", {}, duration(latestSeconds(row))),
    element("span.figure.change", {}, change(row.verdict?.ratio)),
    kernel &&
      element(
        "span.faint.found",
        { title: kernel },
        others.length ? `${others.length + 1} kernels match: ${kernel}` : `kernel: ${kernel}`,
      ),
  );
}
