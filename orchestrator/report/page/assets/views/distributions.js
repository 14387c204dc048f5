// Samples: of every row, and of each process of one.

function distributionsView(shown) {
  const sampled = shown
    .filter((row) => row.samples.flat().length > 1 && row.stats.p50 > 0)
    .sort((a, b) => b.stats.spread - a.stats.spread);
  if (!sampled.length) return empty("None of these rows has more than one sample.");
  return byMachine(sampled).map(([machine, own]) =>
    card(
      `Samples around the median: ${machine}`,
      "The latest reading of each row, the widest first. Double-click a chart for its farthest samples.",
      listCharts("distributions", own, fullName, distributionsFigure),
    ),
  );
}

function distributionsFigure(page) {
  const relative = page.map((row) =>
    row.samples.flat().map((seconds) => seconds / row.stats.p50 - 1),
  );
  // One stall would flatten every box.
  const ordered = relative.flat().sort((a, b) => a - b);
  const [left, right] = [ordered[0], ordered[Math.floor(0.98 * ordered.length)]];
  const margin = 0.05 * (right - left) || 0.01;
  return {
    traces: page
      .map((row, index) => ({
        type: "box",
        orientation: "h",
        x: relative[index],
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
    layout: {
      showlegend: false,
      xaxis: { tickformat: "+~%", side: "top", range: [left - margin, right + margin] },
    },
  };
}

// A start or a compile takes one sample a process.
function sampleGroups(row) {
  if (row.samples.every((samples) => samples.length === 1))
    return [["one a process", row.samples.flat()]];
  return row.samples.map((samples, index) => [`process ${index + 1}`, samples]);
}

function samplesChart(row) {
  const groups = sampleGroups(row);
  const names = groups.map(([name]) => name);
  return listChart("samples", names, () => samplesFigure(groups), 1.6 * BAR_PIXELS);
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
    layout: { showlegend: false, xaxis: TIME_AXIS },
  };
}
