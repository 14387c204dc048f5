// Time or a rate over a swept parameter.

const QUANTITIES = {
  time: { of: latestSeconds, text: duration, axis: TIME_AXIS },
  "host time": { of: (row) => row.hostSeconds, text: duration, axis: TIME_AXIS },
  ...Object.fromEntries(
    [
      ["bytes", "B/s"],
      ["flops", "FLOP/s"],
      ["elements", "elem/s"],
    ].map(([kind, unit]) => [
      unit,
      {
        of: (row) => row.throughput[kind],
        text: (value) => rate(value, unit),
        axis: { tickformat: "~s", ticksuffix: unit },
      },
    ]),
  ),
};

const offeredQuantities = (shown) =>
  Object.keys(QUANTITIES).filter((name) => shown.some(QUANTITIES[name].of));

const resolveScaling = (request, filters) => ({
  quantity: oneOf(offeredQuantities(shownRows(filters)), request.quantity, "time"),
});

function scalingView(shown) {
  const [offered, name] = [offeredQuantities(shown), state.quantity];
  const { of, text } = QUANTITIES[name];
  const drawn = new Set(shown.filter(of));
  const cards = sweeps.flatMap((sweep) => {
    const lines = sweep.lines
      .map(({ baseline, points }) => ({
        baseline,
        points: points.map(([x, index]) => [x, rows[index]]).filter(([, row]) => drawn.has(row)),
      }))
      .filter((line) => line.points.length);
    if (!lines.some((line) => line.points.length > 1)) return [];
    const members = lines.flatMap((line) => line.points.map(([, row]) => row));
    const [row] = members;
    return card(
      row.benchmark,
      joined(sweep.fixed, row.measure, row.distinction, row.machine),
      chart("scaling", 300, () => scalingFigure(sweep.axis, lines, QUANTITIES[name])),
      rowTable(`Its ${members.length} rows`, members, (each) => text(of(each))),
    );
  });
  const chooser = element(
    "select",
    {
      id: "quantity",
      ariaLabel: "Quantity",
      onchange: () => visit({ ...state, quantity: chooser.value }),
    },
    offered.map((each) => new Option(`Show ${each}`, each, false, each === name)),
  );
  const why =
    name === "time"
      ? "Nothing varies among these rows. A scaling chart needs one benchmark measured at two or more values of a numeric parameter, at one commit. Give it several with params, or with --param NAME=1,2,4."
      : `None of the rows that have a figure for ${name} was measured at two values of a numeric parameter.`;
  return [
    offered.length > 1 && (cards.length > 0 || name !== "time") && chooser,
    cards.length ? element("div.cards", {}, cards) : empty(why),
  ];
}

const MOST_TICKS = 7; // whose labels fit under a narrow chart

// Those of the sorted values whose labels have room: 32 and 33 would be written over each other.
function spacedOut(values, position) {
  const least = (position(values.at(-1)) - position(values[0])) / MOST_TICKS;
  const kept = [];
  for (const value of values) {
    if (!kept.length || position(value) - position(kept.at(-1)) > least) kept.push(value);
  }
  return kept;
}

function scalingFigure(axis, lines, quantity) {
  const points = lines.flatMap((line) => line.points);
  const values = unique(points.map(([x]) => x)).sort((a, b) => a - b);
  const heights = points.map(([, row]) => quantity.of(row));
  const ticks = spacedOut(values, values[0] > 0 ? Math.log : Number);
  return {
    traces: lines.map(({ baseline, points }) => ({
      name: chartText(baseline ?? OWN, 30),
      mode: "lines+markers",
      line: { color: tagColour(baseline), width: baseline === null ? 2.5 : 1.5 },
      x: points.map(([x]) => x),
      y: points.map(([, row]) => quantity.of(row)),
      customdata: points.map(([, row]) => addressOf(row)),
      hovertext: points.map(([, row]) => hover([fullName(row), quantity.text(quantity.of(row))])),
    })),
    layout: {
      xaxis: {
        title: { text: chartText(axis, 40) },
        type: values[0] > 0 ? "log" : "linear",
        automatic: { tickformat: ",~r" },
        tickvals: ticks,
        ticktext: ticks.map((value) =>
          value.toLocaleString("en", { maximumSignificantDigits: 12 }),
        ),
      },
      yaxis: spansMagnitudes(heights)
        ? logAxis(heights, quantity.text, quantity.axis)
        : { ...quantity.axis, rangemode: "tozero" },
      showlegend: lines.some((line) => line.baseline !== null),
    },
  };
}
