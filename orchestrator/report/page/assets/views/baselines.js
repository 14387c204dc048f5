// The code under test against its competitors.

function baselinesView(shown) {
  const visible = new Set(shown);
  const entries = contests
    .map((contest) => ({
      own: rows[contest.row],
      rivals: contest.rivals.map((index) => rows[index]),
    }))
    .filter(({ own, rivals }) => [own, ...rivals].some((row) => visible.has(row)))
    .map(({ own, rivals }) => ({
      own,
      rivals,
      speed: own && rivals[0].cost / own.cost,
    }));
  if (!entries.length)
    return empty("None of these rows was measured beside a baseline. b.baseline declares one.");
  const raced = entries
    .filter(({ speed }) => speed > 0 && speed < Infinity)
    .sort((a, b) => b.speed - a.speed);
  const others = entries
    .filter((entry) => !raced.includes(entry))
    .map((entry) => ({ ...entry, speed: null }));
  const ahead = raced.filter(({ speed }) => speed > 1).length;
  return [
    raced.length > 0 &&
      card(
        "Against the strongest competitor",
        `The code under test is ahead in ${ahead} of ${plural(raced.length, "case")}. A bar has the colour of the case's fastest baseline.`,
        listCharts("baselines", raced, baselinesFigure),
      ),
    card(
      "Every implementation",
      "The fastest of each case is in bold.",
      element("div.scroll", {}, baselinesTable([...raced, ...others])),
    ),
  ];
}

const lead = (speed) =>
  speed >= 1 ? `${speed.toFixed(2)}× faster` : `${(1 / speed).toFixed(2)}× slower`;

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
          [own, ...rivals].map((row) => `${row.baseline ?? OWN}: ${duration(row.cost)}`),
        ),
      ),
    })),
    layout: {
      barmode: "overlay",
      bargap: 0.3,
      annotations: barEnds(
        x,
        page.map(({ speed }) => lead(speed)),
      ),
      xaxis: {
        zeroline: true,
        zerolinecolor: colour("faint"),
        tickvals: [0, ...ticks.flatMap((tick) => [Math.log2(tick), -Math.log2(tick)])],
        ticktext: ["even", ...ticks.flatMap((tick) => [`${tick}×`, `${tick}×`])],
      },
      yaxis: listAxis(page.map(({ own }) => fullName(own))),
    },
  };
}

function baselinesTable(entries) {
  const tags = unique(entries.flatMap(({ rivals }) => rivals.map((row) => row.baseline))).sort(
    byName,
  );
  const lines = entries.map(({ own, rivals, speed }) => {
    const fastest = speed >= 1 ? own : rivals[0];
    const named = own ?? fastest;
    const cell = (row) =>
      element(
        row === fastest ? "td.figure.strongest" : "td.figure",
        {},
        row && duration(row.cost),
      );
    const tone =
      !speed || Math.abs(Math.log(speed)) < 0.05
        ? "unchanged"
        : speed > 1
          ? "improved"
          : "regressed";
    return element(
      `tr.${tone}`,
      {},
      element(
        "td",
        {},
        element("a", { href: addressOf(named) }, fullName({ ...named, baseline: null })),
      ),
      element("td.figure.change", {}, speed && lead(speed)),
      [own, ...tags.map((tag) => rivals.find((row) => row.baseline === tag))].map(cell),
    );
  });
  const headings = ["against the strongest", OWN, ...tags].map((name) =>
    element("th.figure", {}, name),
  );
  return element("table", {}, element("tr", {}, element("th", {}, "case"), headings), lines);
}
