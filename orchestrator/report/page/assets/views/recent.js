// What changed lately in any row, by the range of commits that it came in.

const FIRST_RANGES = 12; // earlier ones are behind a button, since a long history has hundreds

const resolveRecent = (request) => ({ ranges: oneOf(["all"], request.ranges) });

function recentView(shown) {
  const moves = shown.flatMap((row) => row.changes.map((each) => ({ ...each, row })));
  if (!moves.length)
    return empty(
      "None of these rows has a step in its history, and none regressed or improved in the latest run.",
    );
  const ranges = [
    ...Map.groupBy(moves, ({ since, until, row }) => `${since} ${until} ${row.machine}`).values(),
  ].sort(([a], [b]) => b.until - a.until || b.since - a.since);
  const earlier = state.ranges ? 0 : ranges.length - FIRST_RANGES;
  const onclick = () => {
    adjust({ ranges: "all" });
    byId("view").children[FIRST_RANGES].querySelector("a").focus();
  };
  if (earlier <= 0) return ranges.map(rangeCard);
  return [
    ranges.slice(0, FIRST_RANGES).map(rangeCard),
    element("button.plain", { onclick }, `Show ${plural(earlier, "earlier range")}`),
  ];
}

function rangeCard(moves) {
  const run = runs[moves[0].until];
  const size = ({ before, after }) => Math.abs(Math.log(after / before)) || 0;
  const lines = moves
    .toSorted((a, b) => b.latest - a.latest || size(b) - size(a))
    .map((move) =>
      element(
        `tr.${move.outcome}`,
        {},
        changeCells(move),
        element(
          "td.whole",
          {},
          rowLink(move.row),
          move.latest && element("div.faint", {}, joined(move.outcome, move.row.verdict.story[0])),
        ),
      ),
    );
  return card(
    element("code", {}, commitRange(moves[0])),
    joined(day(run), run.subject, moves[0].row.machine),
    element("table.moves", {}, lines),
  );
}
