// Starts and compiles by phase.

function phasesView(shown) {
  const phased = shown
    .filter((row) => row.phases.length)
    .sort((a, b) => latestSeconds(b) - latestSeconds(a));
  const section = (title, caption, members) =>
    byMachine(members).map(([machine, own]) =>
      card(`${title}: ${machine}`, caption, listCharts("phases", own, fullName, phasesFigure)),
    );
  if (!phased.length)
    return empty(
      "None of these rows has phases. The measures cold_start, warm_start and compile do.",
    );
  return [
    section(
      "Start-up by phase",
      "From a new process to the first result. Choose a bar for its finer parts.",
      phased.filter((row) => row.measure !== "compile"),
    ),
    section(
      "Compile time by stage",
      "The first call, with the compiler loaded and the kernel in no cache.",
      phased.filter((row) => row.measure === "compile"),
    ),
  ].flat();
}

function phasesFigure(page) {
  const tops = page.map((row) => new Map(topPhases(row)));
  const ends = tops.map((phases) => [...phases.values()].reduce((a, b) => a + b, 0));
  return {
    traces: unique(tops.flatMap((phases) => [...phases.keys()])).map((name) => ({
      type: "bar",
      orientation: "h",
      name: chartText(name),
      marker: { color: phaseColour(name) },
      x: tops.map((phases) => phases.get(name) ?? 0),
      customdata: page.map(addressOf),
      hovertext: page.map((row, index) =>
        hover(
          [[name, tops[index].get(name) ?? 0], ...partsOf(row, name).slice(0, 6)].map(
            ([part, seconds]) => `${part}: ${duration(seconds)}`,
          ),
        ),
      ),
    })),
    layout: {
      barmode: "stack",
      annotations: barEnds(ends, page.map(latestSeconds).map(duration)),
      xaxis: TIME_AXIS,
    },
  };
}

// "import.torch" is a part of "import".
const topPhases = (row) => row.phases.filter(([name]) => !name.includes("."));
const partsOf = (row, top) =>
  row.phases.filter(([name]) => name.startsWith(`${top}.`)).sort((a, b) => b[1] - a[1]);
const PHASES = unique([
  "interpreter",
  "import",
  "setup",
  "first_call",
  ...rows.flatMap(topPhases).map(([name]) => name),
]);
const phaseColour = (name) => paletteColour(PHASES.indexOf(name.split(".")[0]) + 7);

function partsChart(row) {
  const parts = topPhases(row).flatMap((phase) => [phase, ...partsOf(row, phase[0])]);
  const [names, x] = [parts.map(([name]) => name), parts.map(([, seconds]) => seconds)];
  return listChart("parts", names, () => partsFigure(names, x));
}

function partsFigure(names, x) {
  return {
    traces: [
      {
        type: "bar",
        orientation: "h",
        x,
        hoverinfo: "skip",
        marker: {
          color: names.map(phaseColour),
          opacity: names.map((name) => (name.includes(".") ? 0.45 : 1)),
        },
      },
    ],
    layout: {
      showlegend: false,
      annotations: barEnds(x, x.map(duration)),
      xaxis: TIME_AXIS,
    },
  };
}
