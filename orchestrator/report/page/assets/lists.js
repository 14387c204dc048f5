// Charts that give each item a line: a bar or a box, with the item's whole name.

const MOST_LINES = 40; // on one chart; the rest go on further ones, which are drawn when reached
const [LETTER_PIXELS, TEXT_PIXELS, BAR_PIXELS, GAP_PIXELS] = [7.2, 16, 18, 10];
const AXIS_PIXELS = 62; // above and below the plot

function listCharts(kind, items, nameOf, figure) {
  const pages = Map.groupBy(items, (_, index) => Math.floor(index / MOST_LINES));
  return [...pages.values()].map((page) => listChart(kind, page.map(nameOf), () => figure(page)));
}

// Positions are numbers, so that equal names stay apart. A narrow screen has no room for a name
// beside its bar, so there it goes above.
function listChart(kind, names, figure, thickness = BAR_PIXELS) {
  const isAbove = narrow.matches;
  const letters = Math.floor((isAbove ? innerWidth - 84 : 0.33 * innerWidth) / LETTER_PIXELS);
  const textPixels = TEXT_PIXELS * Math.max(...names.map((name) => wrapped(name, letters).length));
  const pitch = GAP_PIXELS + (isAbove ? textPixels + thickness : Math.max(textPixels, thickness));
  const labels = names.map((name) => chartText(name, letters));
  const raised = isAbove ? textPixels / 2 / pitch : 0;
  return chart(kind, AXIS_PIXELS + pitch * names.length, () => {
    const { traces, layout } = figure();
    const above = isAbove ? labels.map((text, y) => nameAbove(text, y, thickness)) : [];
    return {
      traces: traces.map((trace) => (trace.type ? { ...trace, width: thickness / pitch } : trace)),
      plotHeight: pitch * names.length,
      layout: {
        margin: { l: 10, r: 14, t: 4, b: 10 },
        minreducedheight: 2, // or a chart of one line would lose its axis
        ...layout,
        annotations: [...(layout.annotations ?? []), ...above],
        yaxis: {
          tickvals: labels.map((_, index) => index),
          ticktext: labels,
          showticklabels: !isAbove,
          range: [labels.length - 0.5 - raised, -0.5 - raised],
          tickfont: { color: colour("text") },
          showgrid: false,
          fixedrange: true,
        },
      },
    };
  });
}

const onCard = () => ({
  showarrow: false,
  bgcolor: colour("card"),
  font: { color: colour("text") },
});

const nameAbove = (text, y, thickness) => ({
  ...onCard(),
  text,
  x: 0,
  xref: "paper",
  xanchor: "left",
  align: "left",
  y,
  yanchor: "bottom",
  yshift: thickness / 2,
  borderpad: 0,
});

// Text just past the end of each bar.
const barEnds = (positions, texts) =>
  positions.map((x, y) => ({
    ...onCard(),
    x,
    y,
    text: texts[y],
    xanchor: x < 0 ? "right" : "left",
    xshift: x < 0 ? -4 : 4,
  }));
