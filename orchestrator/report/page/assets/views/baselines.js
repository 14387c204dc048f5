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
  const raced = entries
    .filter(({ speed }) => speed > 0 && speed < Infinity)
    .sort((a, b) => b.speed - a.speed);
  const others = entries
    .filter((entry) => !raced.includes(entry))
    .map((entry) => ({ ...entry, speed: null }));
  const [wins, ties, losses] = Object.keys(STANDING_TONES).map(
    (name) => raced.filter(({ standing }) => standing === name).length,
  );
  return [
    raced.length > 0 &&
      card(
        `Against the strongest competitor: ${machine}`,
        `Of ${plural(raced.length, "case")}, the code under test wins ${wins}, ties ${ties} and loses ${losses}. A difference under ${100 * tieWithin}% is a tie. A bar has the colour of the case's fastest baseline.`,
        listCharts("baselines", raced, ({ own }) => fullName(own), baselinesFigure),
      ),
    card(
      `Every implementation: ${machine}`,
      "The fastest of each case is in bold, or both in a tie.",
      baselinesTable([...raced, ...others]),
    ),
  ];
}

function lead({ speed, standing }) {
  if (standing === "level with") return "tie";
  return speed > 1 ? `${speed.toFixed(2)}× faster` : `${(1 / speed).toFixed(2)}× slower`;
}

// What an implementation may have paid for its speed.
const otherCosts = ({ error, peakBytes }) =>
  [
    error !== null && `error ${errorText(error)}`,
    peakBytes !== null && `peak ${memory(peakBytes)}`,
  ].filter(Boolean);

function baselinesFigure(page) {
  const x = page.map(({ speed }) => Math.log2(speed));
  const span = Math.max(...x, 0) - Math.min(...x, 0);
  const ticks =
    span < 0.5
      ? [1.1, 1.2, 1.3, 1.5]
      : span < 2
        ? [1.5, 2, 3, 4]
        : span < 5
          ? [2, 4, 8, 16, 32]
          : [10, 100, 1000];
  return {
    traces: unique(page.map(({ rivals }) => rivals[0].baseline)).map((tag) => ({
      type: "bar",
      orientation: "h",
      name: chartText(tag, 30),
      marker: { color: tagColour(tag) },
      x: page.map(({ rivals }, index) => (rivals[0].baseline === tag ? x[index] : null)),
      customdata: page.map(({ own }) => addressOf(own)),
      hovertext: page.map(({ own, rivals }) =>
        hover(
          [own, ...rivals].map((row) =>
            joined(`${row.baseline ?? OWN}: ${duration(row.cost)}`, ...otherCosts(row)),
          ),
        ),
      ),
    })),
    layout: {
      barmode: "overlay",
      annotations: barEnds(x, page.map(lead)),
      xaxis: {
        zeroline: true,
        autorangeoptions: { include: [-0.15, 0.15] }, // or ties would fill the chart
        zerolinecolor: colour("faint"),
        tickvals: [0, ...ticks.flatMap((tick) => [Math.log2(tick), -Math.log2(tick)])],
        ticktext: ["even", ...ticks.flatMap((tick) => [`${tick}×`, `${tick}×`])],
      },
    },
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
        row && [
          columnName(columns[index]),
          duration(row.cost),
          ...otherCosts(row).map((text) => element("div.faint", {}, text)),
        ],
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
