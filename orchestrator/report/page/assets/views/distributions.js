// Samples: of every row, and of each process of one.

function distributionsView(shown) {
  const sampled = shown
    .filter((row) => row.samples.flat().length > 1 && row.stats.p50 > 0)
    .sort((a, b) => b.stats.spread - a.stats.spread);
  if (!sampled.length) return empty("None of these rows has more than one sample.");
  const sampledRows = new Set(sampled);
  const others = shown.filter((row) => !sampledRows.has(row));
  return [
    byMachine(sampled).map(([machine, own]) =>
      card(
        `Samples around the median: ${machine}`,
        "The latest reading of each row, the widest first. Double-click a chart for its farthest samples.",
        listCharts("distributions", own, spreadScale(own), distributionsFigure),
      ),
    ),
    rowTable(`Not drawn: ${plural(others.length, "row")}`, others, (row) =>
      row.stats.p50 > 0 ? "it has fewer than two samples" : "its median is zero",
    ),
  ];
}

const aroundMedian = (row) => row.samples.flat().map((seconds) => seconds / row.stats.p50 - 1);

// One stall would flatten every box, so the slowest 2% of the samples are out of sight.
function spreadScale(members) {
  const ordered = members.flatMap(aroundMedian).sort((a, b) => a - b);
  const [left, right] = [ordered[0], ordered[Math.floor(0.98 * ordered.length)]];
  const margin = 0.05 * (right - left) || 0.01;
  return { xaxis: { tickformat: "+~%", range: [left - margin, right + margin] } };
}

function distributionsFigure(page) {
  return {
    traces: page
      .map((row, index) => ({
        type: "box",
        orientation: "h",
        x: aroundMedian(row),
        y0: index,
        hoveron: "points",
        boxpoints: "outliers",
        fillcolor: colour("band"),
        line: { color: tagColour(row.baseline), width: 1.2 },
        marker: { size: 4, opacity: 0.6 },
        hovertext: row.samples.flat().map(duration),
      }))
      .concat({
        mode: "markers",
        x: page.map(() => 0),
        marker: { size: 7, color: page.map((row) => tagColour(row.baseline)) },
        customdata: page.map(addressOf),
        hovertext: page.map((row) =>
          hover([
            fullName(row),
            joined(`median ${duration(row.stats.p50)}`, `spread ${percent(row.stats.spread)}`),
          ]),
        ),
      }),
  };
}

// Groups a row's samples by process, or all together where each took only one, as a start does.
function sampleGroups(row) {
  if (row.samples.every((samples) => samples.length === 1))
    return [["one a process", row.samples.flat()]];
  return row.samples.map((samples, index) => [`process ${index + 1}`, samples]);
}

function samplesChart(row) {
  const groups = sampleGroups(row);
  const names = groups.map(([name]) => name);
  return listChart("samples", names, { xaxis: TIME_AXIS }, () => samplesFigure(groups), 1.6 * BAR_PIXELS);
}

function samplesFigure(groups) {
  return {
    traces: groups.map(([, x], index) => ({
      type: "box",
      orientation: "h",
      x,
      y0: index,
      boxpoints: "all",
      pointpos: 0,
      jitter: 0.8,
      hoveron: "points",
      hovertext: x.map(duration),
      fillcolor: colour("band"),
      line: { color: colour("accent"), width: 1.2 },
      marker: { size: 4, opacity: 0.55 },
    })),
  };
}
