// The list of rows, worst verdict first, beside the chosen one. A narrow screen shows one of the two.

const SPARK_RUNS = 60;
const PAGE_ROWS = 10;

let lastChosen; // outlasts the address, so that the list returns to it

function historyView(shown, machine) {
  const { row: key } = readState();
  const wanted = rowWithKey(key);
  const found = shown.includes(wanted) ? wanted : shown.find((row) => row.id === wanted?.id);
  const isOnMachine = (row) => row.id === wanted.id && (!machine || row.machine === machine);
  const isAbsent = Boolean(key) && !(wanted && rows.some(isOnMachine));
  const first = found ?? (shown.includes(lastChosen) ? lastChosen : shown[0]);

  const panel = element("section.card", { id: "detail", tabIndex: 0, ariaLabel: "The chosen row" });
  const fill = (...content) =>
    replaceContent(
      panel,
      element("a.back", { href: addressWith({ row: undefined }) }, "← All rows"),
      ...content,
    );
  const display = (row, notice) => {
    lastChosen = row;
    list.mark(row);
    fill(notice && element("p.notice", {}, notice), detail(row));
  };
  const list = rowList(shown, first, (row, isByArrow) => {
    if (narrow.matches) {
      if (!isByArrow) location.hash = addressOf(row);
      return;
    }
    history.replaceState(null, "", addressOf(row));
    display(row);
    scrollBy(0, Math.min(0, panel.getBoundingClientRect().top - list.getBoundingClientRect().top));
  });
  const isHidden = wanted && !found;
  if (isAbsent) fill(absence(wanted, key, machine));
  else display(first, isHidden && `${fullName(wanted)} is hidden by the search and filters.`);
  return element(found || isAbsent ? "div.split.opened" : "div.split", {}, list, panel);
}

function absence(wanted, key, machine) {
  if (!wanted) return element("p.absent", {}, `This report has no row ${key}.`);
  const places = byMachine(rows.filter((row) => row.id === wanted.id)).map(([name, [row]]) =>
    element("li", {}, link(addressWith({ machine: name, row: row.key }), name)),
  );
  return [
    element("h2", {}, fullName(wanted)),
    element("p.absent", {}, `This row was not measured on ${machine}. It has results on:`),
    element("ul.places", {}, places),
  ];
}

// One stop for Tab, which is `first` until the arrow keys or a click move it.
function rowList(shown, first, choose) {
  const list = element("div.card.list", { role: "group", ariaLabel: "Rows: use the arrow keys" });
  const namesMachine = unique(shown.map((row) => row.machine)).length > 1;
  const buttons = new Map();
  for (const [name, members] of Map.groupBy(shown, outcome)) {
    list.append(element(`h3.${name}`, {}, `${outcomeName(name)} · ${members.length}`));
    for (const row of members) {
      buttons.set(row, list.appendChild(listEntry(row, namesMachine, () => choose(row, false))));
    }
  }
  const order = [...buttons.keys()];
  const stopAt = (row) => buttons.forEach((button, each) => (button.tabIndex = each === row ? 0 : -1));
  list.mark = (row) => {
    buttons.forEach((button, each) => (button.ariaCurrent = each === row));
    stopAt(row);
  };
  list.onkeydown = (event) => {
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: PAGE_ROWS, PageUp: -PAGE_ROWS };
    const step = { ...steps, End: order.length, Home: -order.length }[event.key];
    if (!step || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const from = order.findIndex((row) => buttons.get(row) === event.target);
    const row = order[Math.max(0, Math.min(from + step, order.length - 1))];
    stopAt(row);
    buttons.get(row).focus();
    choose(row, true);
  };
  stopAt(first);
  requestAnimationFrame(() => {
    list.scrollTop = buttons.get(first).offsetTop - list.clientHeight / 2;
  });
  return list;
}

function listEntry(row, namesMachine, onclick) {
  return element(
    `button.row.${outcome(row)}`,
    { onclick, title: row.id },
    element(
      "span.name",
      {},
      element("b", {}, tagged(row)),
      element("span.faint", {}, particulars(row)),
      namesMachine && element("span.faint", {}, row.machine),
    ),
    sparkline(row.seconds.slice(-SPARK_RUNS)),
    element("span.figure.time", {}, duration(latestSeconds(row))),
    element("span.figure.change", {}, change(row.verdict?.ratio)),
  );
}
