// Starts and compiles by phase.

function phasesView(shown) {
  const phased = shown
    .filter((row) => row.phases.length)
    .sort((a, b) => latestSeconds(b) - latestSeconds(a));
  const section = (title, caption, members) =>
    byMachine(members).map(([machine, own]) =>
      card(`${title}: ${machine}`, caption, phaseCharts(own)),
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

function phaseCharts(members) {
  const scale = barScale(members.map(stackedSeconds), members.map(totalText), TIME_AXIS);
  const overlapping = members.filter((row) => row.overlaps.length);
  return [
    legend(unique(members.flatMap(topPhases).map(([name]) => name)), phaseColour),
    listCharts("phases", members, scale, phasesFigure),
    rowTable(`Parts overlap in ${plural(overlapping.length, "row")}`, overlapping, (row) =>
      row.overlaps.map(({ text }) => text).join(" "),
    ),
  ];
}

const stackedSeconds = (row) => topPhases(row).reduce((sum, [, seconds]) => sum + seconds, 0);
const totalText = (row) => duration(latestSeconds(row));

// Gives the note on a phase whose parts overlap. A phase of null stands for the whole row.
const overlapIn = (row, phase) => row.overlaps.find((each) => each.phase === phase)?.text;

function phaseHover(row, name, seconds) {
  const parts = [[name, seconds], ...partsOf(row, name).slice(0, 6)];
  const lines = parts.map(([part, each]) => `${part}: ${duration(each)}`);
  return hover([...lines, overlapIn(row, name), overlapIn(row, null)]);
}

function phasesFigure(page) {
  const tops = page.map((row) => new Map(topPhases(row)));
  return {
    traces: unique(tops.flatMap((phases) => [...phases.keys()])).map((name) => ({
      type: "bar",
      orientation: "h",
      name: chartText(name),
      marker: { color: phaseColour(name) },
      x: tops.map((phases) => phases.get(name) ?? 0),
      customdata: page.map(addressOf),
      hovertext: page.map((row, index) => phaseHover(row, name, tops[index].get(name) ?? 0)),
    })),
    layout: { barmode: "stack", annotations: barEnds(page.map(stackedSeconds), page.map(totalText)) },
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

function phaseSection(row) {
  const parts = topPhases(row).flatMap((phase) => [phase, ...partsOf(row, phase[0])]);
  const [names, x] = [parts.map(([name]) => name), parts.map(([, seconds]) => seconds)];
  const scale = barScale(x, x.map(duration), TIME_AXIS);
  return [
    element("h3", {}, "Phases"),
    names.some((name) => name.includes(".")) &&
      element(
        "p.faint",
        {},
        "A pale bar is a part of the phase above it. Parts may overlap, and need not add up to it.",
      ),
    row.overlaps.map(({ text }) => element("p.notice.overlap", {}, text)),
    listChart("parts", names, scale, () => partsFigure(names, x)),
  ];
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
    layout: { annotations: barEnds(x, x.map(duration)) },
  };
}
