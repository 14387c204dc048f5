// Charts that give each item a line: a bar or a box, with the item's whole name.
// The names are ordinary elements, so the keyboard reaches their links and the browser wraps them.
// They set the chart's height, which is therefore known before the chart is drawn.

const MOST_LINES = 40; // on one chart; the rest go on further ones, which are drawn when reached
const LETTER_PIXELS = 7.2; // the width of a character of the charts' 12 px font, on average
const BAR_PIXELS = 18;
const GAP_PIXELS = 10; // between two bars
const AXIS_PIXELS = 28; // the height of the labels above the first bar
const TICK_PIXELS = 28; // room for half of the first or the last label of the axis

// A line for each of `items`, named by a link to `rowOf(item)`. `scale` has the axis and the
// margins, and every chart gets the same, so that a length means the same all the way down.
function listCharts(kind, items, scale, figure, rowOf = (row) => row) {
  const pages = Map.groupBy(items, (_, index) => Math.floor(index / MOST_LINES));
  return [...pages.values()].map((page) =>
    listChart(kind, page.map(rowOf).map(rowLink), scale, () => figure(page)),
  );
}

// Makes one chart, with a line for each name. Positions are numbers, so that equal names stay
// apart. A narrow screen has no room for a name beside its bar, so there it goes above.
function listChart(kind, names, scale, figure, thickness = BAR_PIXELS) {
  const labels = element(
    "div.names",
    {},
    names.map((name) => element("div", {}, element("span", {}, name))),
  );
  const plot = chart(kind, null, () => {
    const { traces, layout } = figure();
    const pitch = labels.offsetHeight / names.length;
    const raised = narrow.matches ? (pitch - thickness - GAP_PIXELS) / 2 / pitch : 0;
    return {
      traces: traces.map((trace) => (trace.type ? { ...trace, width: thickness / pitch } : trace)),
      layout: {
        ...layout,
        showlegend: false,
        margin: { l: TICK_PIXELS, r: TICK_PIXELS, ...scale.margin, t: AXIS_PIXELS, b: 0 },
        minreducedheight: 2, // or a chart of one line would lose its axis
        xaxis: { side: "top", automargin: false, tickangle: 0, ...scale.xaxis },
        yaxis: {
          range: [names.length - 0.5 - raised, -0.5 - raised],
          visible: false,
          fixedrange: true,
        },
      },
    };
  });
  const node = element("div.lines", {}, labels, plot);
  node.style.setProperty("--bar", `${thickness + GAP_PIXELS}px`);
  node.style.setProperty("--axis", `${AXIS_PIXELS}px`);
  return node;
}

// Gives a fixed axis for bars from zero to `ends`, with room for the text that stands past each.
function barScale(ends, texts, xaxis) {
  const room = (side) =>
    Math.max(
      TICK_PIXELS,
      ...texts.filter((_, index) => side(ends[index])).map((text) => LETTER_PIXELS * text.length + 8),
    );
  return {
    margin: { l: room((end) => end < 0), r: room((end) => end >= 0) },
    xaxis: { range: [0, Math.max(...ends) || 1], fixedrange: true, ...xaxis },
  };
}

// Text just past the end of each bar.
const barEnds = (positions, texts) =>
  positions.map((x, y) => ({
    showarrow: false,
    bgcolor: colour("card"),
    font: { color: colour("text") },
    x,
    y,
    text: chartText(texts[y], 100),
    xanchor: x < 0 ? "right" : "left",
    xshift: x < 0 ? -4 : 4,
  }));

// One legend serves all the charts of a list.
function legend(names, colourOf) {
  const entries = names.map((name) => {
    const swatch = element("span.swatch", {});
    swatch.style.background = colourOf(name);
    return element("li", {}, swatch, name ?? OWN);
  });
  return element("ul.legend", {}, entries);
}

// Folded links to rows, each with a text: the way to a chart's points without a pointer.
function rowTable(summary, members, textOf) {
  const lines = members.map((row) =>
    element("tr", {}, element("td.whole", {}, rowLink(row)), element("td", {}, textOf(row))),
  );
  return (
    lines.length > 0 &&
    element("details", {}, element("summary", {}, summary), element("table", {}, lines))
  );
}
