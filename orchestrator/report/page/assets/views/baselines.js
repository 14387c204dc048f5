// The code under test against its competitors.

const STANDING_TONES = {
  "ahead of": "improved",
  "level with": "unchanged",
  "losing to": "regressed",
};

function baselinesView(shown) {
  const visible = new Set(shown);
  const entries = contests
    .map(({ row, rivals, standing }) => ({
      own: rows[row],
      rivals: rivals.map((index) => rows[index]),
      standing,
    }))
    .filter(({ own, rivals }) => [own, ...rivals].some((row) => visible.has(row)))
    .map((entry) => ({ ...entry, speed: entry.own && entry.rivals[0].cost / entry.own.cost }));
  if (!entries.length)
    return empty("None of these rows was measured beside a baseline. b.baseline declares one.");
  return byMachine(entries, ({ rivals }) => rivals[0]).flatMap(baselinesCards);
}

function baselinesCards([machine, entries]) {
  const ranked = entries
    .filter(({ speed }) => speed > 0 && speed < Infinity)
    .sort((a, b) => b.speed - a.speed);
  const others = entries
    .filter((entry) => !ranked.includes(entry))
    .map((entry) => ({ ...entry, speed: null }));
  const [wins, ties, losses] = Object.keys(STANDING_TONES).map(
    (name) => ranked.filter(({ standing }) => standing === name).length,
  );
  return [
    ranked.length > 0 &&
      card(
        `Against the strongest competitor: ${machine}`,
        `Of ${plural(ranked.length, "case")}, the code under test wins ${wins}, ties ${ties} and loses ${losses}. A difference under ${100 * tieWithin}% is a tie. A bar has the colour of the case's fastest baseline.`,
        legend(strongestTags(ranked), tagColour),
        listCharts("baselines", ranked, leadScale(ranked), baselinesFigure, ({ own }) => own),
      ),
    card(
      `Every implementation: ${machine}`,
      "The fastest of each case is in bold, or both in a tie.",
      baselinesTable([...ranked, ...others]),
    ),
  ];
}

function lead({ speed, standing }) {
  if (standing === "level with") return "tie";
  return speed > 1 ? `${speed.toFixed(2)}× faster` : `${(1 / speed).toFixed(2)}× slower`;
}

// What an implementation may have paid for its speed.
const OTHER_COSTS = [
  ["hostSeconds", "host", duration],
  ["error", "error", errorText],
  ["peakBytes", "peak", memory],
];

// Lists each cost that any implementation of the case records, so that a gap is not read as zero.
const otherCosts = (row, { own, rivals }) =>
  OTHER_COSTS.filter(([key]) => [own, ...rivals].some((each) => each && each[key] !== null)).map(
    ([key, name, text]) => `${name} ${recorded(row[key], text)}`,
  );

const strongestTags = (entries) => unique(entries.map(({ rivals }) => rivals[0].baseline));
const leadLength = ({ speed }) => Math.log2(speed);

// Picks the axis's speed-ups for a span of bars, which is in powers of two.
function leadTicks(span) {
  if (span < 0.5) return [1.1, 1.2, 1.3, 1.5];
  if (span < 2) return [1.5, 2, 3, 4];
  if (span < 5) return [2, 4, 8, 16, 32];
  return [10, 100, 1000];
}

function leadScale(entries) {
  const x = entries.map(leadLength);
  const span = Math.max(...x, 0) - Math.min(...x, 0);
  const ticks = leadTicks(span);
  return barScale(x, entries.map(lead), {
    range: [Math.min(...x, -0.15), Math.max(...x, 0.15)], // or ties would fill the chart
    zeroline: true,
    zerolinecolor: colour("faint"),
    tickvals: [0, ...ticks.flatMap((tick) => [Math.log2(tick), -Math.log2(tick)])],
    ticktext: ["even", ...ticks.flatMap((tick) => [`${tick}×`, `${tick}×`])],
  });
}

function baselinesFigure(page) {
  const x = page.map(leadLength);
  return {
    traces: strongestTags(page).map((tag) => ({
      type: "bar",
      orientation: "h",
      name: chartText(tag, 30),
      marker: { color: tagColour(tag) },
      x: page.map(({ rivals }, index) => (rivals[0].baseline === tag ? x[index] : null)),
      customdata: page.map(({ own }) => addressOf(own)),
      hovertext: page.map((entry) =>
        hover(
          [entry.own, ...entry.rivals].map((row) =>
            joined(`${row.baseline ?? OWN}: ${duration(row.cost)}`, ...otherCosts(row, entry)),
          ),
        ),
      ),
    })),
    layout: { barmode: "overlay", annotations: barEnds(x, page.map(lead)) },
  };
}

function baselinesTable(entries) {
  const tags = unique(entries.flatMap(({ rivals }) => rivals.map((row) => row.baseline))).sort(
    byName,
  );
  const columns = [OWN, ...tags];
  const lines = entries.map((entry) => {
    const { own, rivals, speed, standing } = entry;
    const fastest = { "ahead of": [own], "level with": [own, rivals[0]] }[standing] ?? [rivals[0]];
    const named = own ?? rivals[0];
    const cell = (row, index) =>
      element(
        fastest.includes(row) ? "td.figure.strongest" : "td.figure",
        {},
        columnName(columns[index]),
        row
          ? [duration(row.cost), otherCosts(row, entry).map((text) => element("div.faint", {}, text))]
          : element("span.faint", {}, "not measured"),
      );
    return element(
      `tr.${STANDING_TONES[standing] ?? "unchanged"}`,
      {},
      element("td.whole", {}, link(addressOf(named), fullName({ ...named, baseline: null }))),
      element("td.figure.change", {}, speed && lead(entry)),
      [own, ...tags.map((tag) => rivals.find((row) => row.baseline === tag))].map(cell),
    );
  });
  return figureTable("implementations", ["case", "against the strongest", ...columns], lines);
}
