// What the page can show, as a record of strings, and the address that stands for each record.
//
// A "request" is such a record as a link or a control gives it: a part may be missing, unknown or
// at odds with another. `resolved` makes it a state, in which nothing is left for a view to choose.

const valuesOf = (field) => unique(rows.map((row) => row[field])).sort(byName);
const MENUS = { group: valuesOf("group"), measure: valuesOf("measure"), machine: valuesOf("machine") };
const latestMachines = unique(
  rows.filter((row) => row.runs.at(-1) === runs.length - 1).map((row) => row.machine),
);

// An empty value lets every row through.
const FILTERS = {
  q: isFoundBy,
  verdict: (row, name) => outcome(row) === name,
  group: (row, name) => row.group === name,
  measure: (row, name) => row.measure === name,
  machine: (row, name) => row.machine === name,
};
const FILTER_NAMES = Object.keys(FILTERS);
const filtersHiding = (row, filters) =>
  FILTER_NAMES.filter((name) => filters[name] && !FILTERS[name](row, filters[name]));
const isShown = (row, filters) => filtersHiding(row, filters).length === 0;
const shownRows = (filters) => rows.filter((row) => isShown(row, filters));

// Two rows share an id if they were measured under different conditions.
const rowsById = Map.groupBy(
  rows.toSorted((a, b) => a.runs[0] - b.runs[0]),
  (row) => row.id,
);
for (const [id, namesakes] of rowsById) {
  namesakes.forEach((row, index) => (row.key = index === 0 ? id : `${id} ${index + 1}`));
}
const rowsByKey = new Map(rows.map((row) => [row.key, row]));

// The row itself, or the latest one with its id on the chosen machine, if there is one.
function onMachine(row, machine) {
  if (!row || !machine || row.machine === machine) return row;
  return rowsById.get(row.id).findLast((each) => each.machine === machine);
}

const oneOf = (values, value, otherwise = "") => (values.includes(value) ? value : otherwise);

// `lastKey` is the row that the reader had open last, which History returns to if it can.
function resolved(request, lastKey) {
  const view = oneOf(Object.keys(VIEWS), request.view, "history");
  const usualMachine =
    latestMachines.length === 1 ? (rowsByKey.get(request.row)?.machine ?? latestMachines[0]) : "";
  const filters = {
    q: request.q ?? "",
    verdict: oneOf(OUTCOMES, request.verdict),
    group: oneOf(MENUS.group, request.group),
    measure: oneOf(MENUS.measure, request.measure),
    machine:
      MENUS.machine.length > 1
        ? oneOf(["", ...MENUS.machine], request.machine, usualMachine)
        : usualMachine,
  };
  return { view, ...filters, ...VIEWS[view].resolve?.(request, filters, lastKey) };
}

const requestIn = (address) => Object.fromEntries(new URLSearchParams(address.slice(1)));

// The empty machine means all of them, so it is written wherever there is a choice.
function addressFor(shown) {
  const isWritten = ([name, value]) => (name === "machine" ? MENUS.machine.length > 1 : value);
  return `#${new URLSearchParams(Object.entries(shown).filter(isWritten))}`;
}
