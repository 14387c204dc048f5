// One row's runs, with their noise band and steps.

const MOST_STEP_LABELS = 6; // only the largest steps get one, or they would hide the line
const STEP_LABEL_PIXELS = 60; // the width of one, such as "+12.5%", with its gap

const stepTone = (step) => (step.after > step.before ? "regressed" : "improved");

function historyFigure(row, [from, to], plotWidth) {
  const own = row.runs.map((index) => runs[index]);
  const x = own.map((_, index) => index);
  const banded = x.slice(x.length - row.low.length);
  const edge = { x: banded, mode: "lines", line: { width: 0, shape: "hvh" }, hoverinfo: "skip" };
  const levels = row.steps.length ? [{ index: 0, after: row.steps[0].before }, ...row.steps] : [];
  const size = (step) => Math.abs(Math.log(step.after / step.before));
  const labelled = [];
  const room = plotWidth / STEP_LABEL_PIXELS; // how many labels fit side by side
  const inSight = row.steps.filter(({ index }) => from < index && index <= to);
  for (const step of inSight.sort((a, b) => size(b) - size(a))) {
    const hasRoom = labelled.every(({ index }) => Math.abs(index - step.index) > (to - from) / room);
    if (hasRoom && labelled.length < MOST_STEP_LABELS) labelled.push(step);
  }
  return {
    traces: [
      { ...edge, y: row.low, showlegend: false, legendgroup: "band" },
      {
        ...edge,
        y: row.high,
        name: "noise band",
        legendgroup: "band",
        fill: "tonexty",
        fillcolor: colour("band"),
      },
      {
        name: "median of a run",
        x,
        y: row.seconds,
        mode: to - from >= MOST_MARKED_RUNS ? "lines" : "lines+markers",
        line: { color: colour("accent"), width: 1.3 },
        marker: { size: 5 },
        hovertext: own.map((run, index) =>
          runHover(
            run,
            joined(
              duration(row.seconds[index]),
              change(row.seconds[index] / row.seconds[index - 1]),
            ),
          ),
        ),
      },
      {
        name: "level between steps",
        mode: "lines",
        hoverinfo: "skip",
        x: [...levels.map((step) => Math.max(step.index - 0.5, 0)), x.length - 1],
        y: [...levels, ...levels.slice(-1)].map((step) => step.after),
        line: { color: colour("text"), width: 1.3, shape: "hv" },
      },
      {
        x: x.slice(-1),
        y: row.seconds.slice(-1),
        mode: "markers",
        showlegend: false,
        hoverinfo: "skip",
        cliponaxis: false,
        marker: {
          size: 11,
          color: colour(row.verdict?.outcome ?? "faint"),
          line: { width: 2, color: colour("card") },
        },
      },
    ],
    layout: {
      margin: { t: 30 },
      yaxis: secondsAxis(row, from, to),
      shapes: labelled.map((step) => ({
        type: "line",
        layer: "below",
        x0: step.index - 0.5,
        x1: step.index - 0.5,
        yref: "paper",
        y0: 0,
        y1: 1,
        line: { color: colour(stepTone(step)), width: 1, dash: "dot" },
      })),
      annotations: labelled.map((step) => ({
        x: step.index - 0.5,
        y: 1,
        yref: "paper",
        yanchor: "top",
        showarrow: false,
        bgcolor: colour("card"),
        text: change(step.after / step.before),
        font: { color: colour(stepTone(step)), size: 11, weight: 600 },
      })),
    },
  };
}

const runHover = (run, reading) =>
  hover([reading, joined(shortCommit(run), run.started), run.subject]);

// Gives a time axis that fits the runs in sight, and the band of only the last of them: in a
// rough spell the band can be many times as wide.
function secondsAxis(row, from, to) {
  const band = [row.low, row.high].map((edge) => edge.at(to - row.runs.length));
  const values = [...row.seconds.slice(from, to + 1), ...band.filter(Number.isFinite)];
  const isLog = spansMagnitudes(values);
  const heights = isLog ? values.map(Math.log10) : values;
  const [low, high] = [Math.min(...heights), Math.max(...heights)];
  const span = Math.max(high - low, isLog ? 0 : 0.05 * high);
  const range = [low - 0.1 * span, high + 0.2 * span];
  return { ...(isLog ? logAxis(values, duration, TIME_AXIS) : TIME_AXIS), range };
}

const MOST_OPEN_CHANGES = 4; // a longer table starts folded

// The size of a change, and the times on either side. A regression of a count may have neither.
function changeCells({ before, after }) {
  const isTimed = before > 0 && after !== null;
  return [
    element("td.figure.change", {}, isTimed && change(after / before)),
    element("td.figure", {}, isTimed && `${duration(before)} → ${duration(after)}`),
  ];
}

function changeTable(row) {
  const lines = row.changes.toReversed().map((each) => {
    const run = runs[each.until];
    return element(
      `tr.${each.outcome}`,
      {},
      changeCells(each),
      element("td.figure", {}, day(run)),
      element("td.whole", {}, element("code", {}, commitRange(each)), " ", run.subject),
    );
  });
  return (
    lines.length > 0 &&
    element(
      "details.steps",
      { open: lines.length <= MOST_OPEN_CHANGES },
      element("summary", {}, `${plural(lines.length, "change")}, newest first`),
      element("table", {}, lines),
    )
  );
}
