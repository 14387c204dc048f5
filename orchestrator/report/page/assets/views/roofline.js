// Rows under their machine's ceilings.

// A wrong count can put a row at many times its ceiling, which would flatten every other bar.
const LONGEST_SHARE = 2;

function rooflineView(shown) {
  const counted = shown.filter((row) => row.onRoofline);
  if (!counted.length)
    return empty(
      "The roofline needs steady rows that run on their device, and count bytes or flops with b.work.",
    );
  const machines = Map.groupBy(counted, (row) =>
    joined(row.machine, row.threads > 1 && `${row.threads} threads`),
  );
  const others = shown.filter((row) => !row.onRoofline);
  return [
    [...machines].map(([machine, own]) => [scatterCard(machine, own), sharesCard(machine, own)]),
    rowTable(`Not on the roofline: ${plural(others.length, "row")}`, others, ({ throughput }) =>
      throughput.bytes || throughput.flops
        ? "its time is not that of steady work on the device"
        : "it counts neither bytes nor flops",
    ),
  ];
}

const intensity = ({ throughput }) => throughput.flops / throughput.bytes;
const ratesText = ({ throughput: { flops, bytes } }) =>
  joined(flops && rate(flops, "FLOP/s"), bytes && rate(bytes, "B/s"));

function scatterCard(machine, members) {
  const [onlyBytes, onlyFlops] = ["flops", "bytes"].map(
    (kind) => members.filter((row) => !row.throughput[kind]).length,
  );
  const both = members.filter(({ throughput }) => throughput.bytes > 0 && throughput.flops > 0);
  const lacking = [
    onlyBytes > 0 && `only bytes are counted for ${onlyBytes}`,
    onlyFlops > 0 && `only flops are counted for ${onlyFlops}`,
  ].filter(Boolean);
  const caption = [
    lacking.length > 0 &&
      `It draws ${both.length} of ${plural(members.length, "row")}, because a point needs both bytes and flops from b.work: ${lacking.join(", and ")}.`,
    both.some((row) => row.placement) && "Lines are the machine's measured ceilings.",
  ];
  // On a narrow screen each entry of the legend takes a line.
  const height = narrow.matches ? 520 : 440;
  return card(
    `Roofline: ${machine}`,
    caption.filter(Boolean).join(" "),
    both.length > 0 && chart("roofline", height, () => rooflineFigure(both)),
    rowTable(`Its ${plural(both.length, "row")}`, both, (row) =>
      joined(`${Number(intensity(row).toPrecision(3))} FLOP per byte`, ratesText(row)),
    ),
  );
}

function sharesCard(machine, members) {
  const placed = members
    .filter((row) => row.placement)
    .sort((a, b) => b.placement.share - a.placement.share);
  const unplaced = members.filter((row) => !row.placement);
  const ends = placed.map(shareLength);
  const scale = barScale(ends, placed.map(shareText), {
    tickformat: ".0%",
    range: [0, Math.max(1, ...ends)],
  });
  const caption = [
    placed.length > 0 && "Each row against the resource that bounds it.",
    ends.includes(LONGEST_SHARE) && `Bars stop at ${100 * LONGEST_SHARE}%.`,
    unplaced.length > 0 &&
      `No profile gives a ceiling for ${unplaced.length} of ${plural(members.length, "row")}. Make one on this machine with the profile command, and give it to --profile.`,
  ];
  const tags = unique(placed.map((row) => row.baseline));
  return card(
    `Share of the ceiling: ${machine}`,
    caption.filter(Boolean).join(" "),
    tags.some((tag) => tag !== null) && legend(tags, tagColour),
    listCharts("shares", placed, scale, sharesFigure),
    rowTable(`${plural(unplaced.length, "row")} with no ceiling`, unplaced, ratesText),
  );
}

function rooflineFigure(members) {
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
        hovertext: own.map((row) => hover([fullName(row), ratesText(row), row.placement?.text])),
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
        ...logAxis([left, right], (value) => String(Number(value.toPrecision(3))), {
          tickformat: "~r",
        }),
        title: { text: "FLOP per byte" },
        range: [left, right].map(Math.log10),
      },
      yaxis: logAxis(
        [peak, ...members.map((row) => row.throughput.flops)],
        (value) => rate(value, "FLOP/s"),
        { tickformat: "~s", ticksuffix: "FLOP/s" },
      ),
    },
  };
}

const shareLength = (row) => Math.min(row.placement.share, LONGEST_SHARE);
const shareText = (row) => row.placement.text;

function sharesFigure(page) {
  const x = page.map(shareLength);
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
    layout: { annotations: barEnds(x, page.map(shareText)) },
  };
}
