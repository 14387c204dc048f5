// What stands above every view: the latest run, the count of each verdict, and what is hidden.

const ALWAYS_COUNTED = ["regressed", "improved"];
const OUTCOMES = [...ALWAYS_COUNTED, "inconclusive", "unchanged", "added", "removed", "unmeasured"];

function showHeading(machine) {
  const own = rows.filter((row) => !machine || row.machine === machine);
  const indices = unique(own.flatMap((row) => row.runs));
  const run = runs[indices.reduce((a, b) => Math.max(a, b), 0)];
  byId("latest").replaceChildren(
    element(
      "span",
      {},
      "Latest run: ",
      element("b", {}, joined(shortCommit(run), run.subject, moment(run))),
      element("br", {}),
      joined(
        `${plural(own.length, "row")} over ${plural(indices.length, "run")}`,
        machine || "all machines",
        run.dirty && "uncommitted changes",
      ),
    ),
  );
}

function showTiles(matching, chosen, choose) {
  const groups = Map.groupBy(matching, outcome);
  const names = OUTCOMES.filter(
    (name) => groups.has(name) || name === chosen || ALWAYS_COUNTED.includes(name),
  );
  byId("tiles").replaceChildren(
    ...names.map((name) => {
      const count = groups.get(name)?.length ?? 0;
      const onclick = () => choose(name === chosen ? "" : name);
      return element(
        `button.tile.${count ? name : "none"}`,
        { id: `tile-${name}`, onclick, ariaPressed: name === chosen },
        element("b", {}, count),
        outcomeName(name),
      );
    }),
  );
}

// Shows a notice about the rows that only the choice of machine keeps out.
function showHidden(hidden, showAll) {
  const machines = unique(hidden.map((row) => row.machine));
  const where = machines.length === 1 ? machines[0] : plural(machines.length, "other machine");
  const regressed = hidden.filter((row) => outcome(row) === "regressed").length;
  byId("elsewhere").hidden = !hidden.length;
  byId("elsewhere").replaceChildren(
    element(
      "span",
      {},
      `${plural(hidden.length, "row")} on ${where} ${hidden.length === 1 ? "is" : "are"} hidden. `,
      regressed > 0 && element("b.change.regressed", {}, `${regressed} regressed there. `),
      element("button.link", { onclick: showAll }, "Show all machines"),
    ),
  );
}
