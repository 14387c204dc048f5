// The runs that a row's charts show. All of them share one zoom, which is a part of the state.

const RUNS_MARGIN = { l: 64, r: 40, b: 10 }; // so that one run is at the same place in each chart
const MOST_MARKED_RUNS = 80; // more markers would run into each other
const RUN_LABEL_PIXELS = 90; // the width of a date, with its gap

// The first and the last run in sight, counted from 0. The state counts from 1, as in "120-180".
// At least two runs are left, so that the axis always has labels.
function runsInSight(row, zoom) {
  const last = row.runs.length - 1;
  const ends = /^(\d+)-(\d+)$/.exec(zoom ?? "");
  if (!ends || last < 1) return [0, last];
  const from = Math.max(0, Math.min(ends[1] - 1, last - 1));
  return [from, Math.max(from + 1, Math.min(ends[2] - 1, last))];
}

function resolvedZoom(row, zoom) {
  const [from, to] = runsInSight(row, zoom);
  return to - from + 1 === row.runs.length ? "" : `${from + 1}-${to + 1}`;
}

// Zooms to a dragged range. One that holds fewer than two runs takes those on either side of it.
function zoomTo(range) {
  if (!range) return adjust({ zoom: "" });
  const inside = [Math.ceil(range[0]), Math.floor(range[1])];
  const ends = inside[1] > inside[0] ? inside : [Math.floor(range[0]), Math.ceil(range[1])];
  adjust({ zoom: ends.map((index) => Math.max(index, 0) + 1).join("-") });
}

// Makes a chart over a row's runs, which follows the shared zoom.
// `figure` takes the runs in sight and the plot's width, and gives all but the axis of runs.
function runsChart(kind, height, row, figure) {
  return chart(`${kind}.runs`, height, (width) => {
    const plotWidth = width - RUNS_MARGIN.l - RUNS_MARGIN.r;
    const inSight = runsInSight(row, state.zoom);
    const { traces, layout } = figure(inSight, plotWidth);
    return {
      traces,
      onZoom: zoomTo,
      layout: {
        ...layout,
        hovermode: "x",
        margin: { ...RUNS_MARGIN, ...layout.margin },
        xaxis: runsAxis(row, inSight, plotWidth),
        yaxis: { ...layout.yaxis, fixedrange: true },
      },
    };
  });
}

// Gives the axis of runs. The last one in sight is always labelled, and so is at least one more.
function runsAxis(row, [from, to], plotWidth) {
  const stride = Math.ceil((to - from) / Math.max(1, Math.floor(plotWidth / RUN_LABEL_PIXELS)));
  const ticks = [];
  for (let index = to; index >= from; index -= stride) ticks.unshift(index);
  const margin = 0.02 * (to - from);
  return {
    showgrid: false,
    tickvals: ticks,
    tickangle: 0,
    ticklabeloverflow: "allow",
    range: [from - margin, to + margin],
    ticktext: ticks
      .map((index) => runs[row.runs[index]])
      .map((run) => hover([shortCommit(run), day(run)])),
    tickfont: { size: 11 },
  };
}

function zoomNote(row) {
  const [from, to] = runsInSight(row, state.zoom);
  const onclick = () => {
    zoomTo(null);
    byId("detail").focus({ preventScroll: true });
  };
  return element(
    "p.faint",
    { id: "zoom" },
    state.zoom
      ? [`Runs ${from + 1} to ${to + 1}. `, element("button.link", { onclick }, "Show all runs")]
      : !narrow.matches && "Drag across the chart to zoom.",
  );
}

function updateZoom(row) {
  byId("zoom")?.replaceWith(zoomNote(row));
  for (const node of all(".chart.runs")) node.redraw?.();
}
