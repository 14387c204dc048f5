// Rows under their machine's ceilings.

function rooflineView(shown) {
  const counted = shown.filter((row) => row.onRoofline);
  const cards = [
    ...Map.groupBy(counted, (row) =>
      joined(row.machine, row.threads > 1 && `${row.threads} threads`),
    ),
  ]
    .flatMap(([machine, members]) => {
      const both = members.filter(({ throughput }) => throughput.bytes > 0 && throughput.flops > 0);
      const placed = members
        .filter((row) => row.placement)
        .sort((a, b) => b.placement.share - a.placement.share);
      const caption = placed.length
        ? "Lines are the machine's measured ceilings."
        : "No profile gives ceilings for these rows. Make one on this machine with the profile command, and give it to --profile.";
      return [
        (both.length > 0 || !placed.length) &&
          card(
            `Roofline: ${machine}`,
            caption,
            both.length > 0 && chart("roofline", 400, () => rooflineFigure(both)),
          ),
        placed.length > 0 &&
          card(
            `Share of the ceiling: ${machine}`,
            "Each row against the resource that bounds it.",
            listCharts("shares", placed, fullName, sharesFigure),
          ),
      ];
    })
    .filter(Boolean);
  return cards.length
    ? cards
    : empty(
        "The roofline needs steady rows that run on their device, and count bytes or flops with b.work.",
      );
}

function rooflineFigure(members) {
  const intensity = ({ throughput }) => throughput.flops / throughput.bytes;
  const ceilings = (kind) => [
    ...new Map(
      members
        .map((row) => row.placement?.[kind])
        .filter(Boolean)
        .map((roof) => [roof.ceiling, roof.name]),
    ),
  ];
  const [slopes, flats] = [ceilings("memory"), ceilings("arithmetic")];
  const [bandwidth, peak] = [slopes, flats].map((roofs) =>
    Math.max(0, ...roofs.map(([ceiling]) => ceiling)),
  );
  const ridges = slopes.flatMap(([slope]) => flats.map(([flat]) => flat / slope));
  const spread = [...members.map(intensity), ...ridges];
  const [left, right] = [Math.min(...spread) / 3, Math.max(...spread) * 6];
  const roof = (name, x, y, dash) => ({
    name: chartText(name),
    x,
    y,
    mode: "lines",
    hovertext: chartText(name),
    line: { color: colour("faint"), width: 1.5, dash },
  });
  const DASHES = ["solid", "dash", "dot", "dashdot"];
  const strongestFirst = (roofs) => roofs.sort((a, b) => b[0] - a[0]);
  return {
    plotHeight: 320,
    traces: [
      ...[...Map.groupBy(members, (row) => row.baseline)].map(([tag, own]) => ({
        name: chartText(tag ?? OWN, 30),
        mode: "markers",
        x: own.map(intensity),
        y: own.map((row) => row.throughput.flops),
        marker: {
          color: tagColour(tag),
          size: tag === null ? 11 : 8,
          opacity: 0.85,
          line: { width: 1, color: colour("card") },
        },
        customdata: own.map(addressOf),
        hovertext: own.map((row) =>
          hover([
            fullName(row),
            joined(rate(row.throughput.flops, "FLOP/s"), rate(row.throughput.bytes, "B/s")),
            row.placement?.text,
          ]),
        ),
      })),
      ...strongestFirst(slopes).map(([slope, name], index) => {
        const x = [left, peak ? peak / slope : right];
        return roof(
          `${name}: ${rate(slope, "B/s")}`,
          x,
          x.map((each) => each * slope),
          DASHES[index % 4],
        );
      }),
      ...strongestFirst(flats).map(([flat, name], index) =>
        roof(
          `${name}: ${rate(flat, "FLOP/s")}`,
          [bandwidth ? flat / bandwidth : left, right],
          [flat, flat],
          DASHES[index % 4],
        ),
      ),
    ],
    layout: {
      xaxis: {
        ...logAxis([left, right], (value) => String(Number(value.toPrecision(3)))),
        title: { text: "FLOP per byte" },
        range: [left, right].map(Math.log10),
      },
      yaxis: logAxis([peak, ...members.map((row) => row.throughput.flops)], (value) =>
        rate(value, "FLOP/s"),
      ),
    },
  };
}

function sharesFigure(page) {
  const x = page.map((row) => row.placement.share);
  return {
    traces: [
      {
        type: "bar",
        orientation: "h",
        x,
        marker: { color: page.map((row) => tagColour(row.baseline)) },
        customdata: page.map(addressOf),
        hovertext: page.map((row) => hover([fullName(row), row.placement.text])),
      },
    ],
    layout: {
      showlegend: false,
      annotations: barEnds(
        x,
        page.map((row) => chartText(row.placement.text, 100)),
      ),
      xaxis: { tickformat: ".0%", autorangeoptions: { include: 1 } },
    },
  };
}
