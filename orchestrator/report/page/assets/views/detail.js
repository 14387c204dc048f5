// One row in full: its verdict, history, phases, samples and facts.

function detail(row) {
  const { verdict, stats } = row;
  const sampled = row.samples.flat().length > 1;
  const seen = runs[row.runs.at(-1)];
  return [
    element(
      "div.between",
      {},
      element(
        "div",
        {},
        element("h2", {}, nameWithBaseline(row)),
        element("p.faint", {}, joined(subtitle(row), row.machine)),
      ),
      element(
        `div.headline.${outcome(row)}`,
        {},
        element("div", {}, duration(latestSeconds(row))),
        row.hostSeconds !== null && element("p.faint", {}, `host ${duration(row.hostSeconds)}`),
        element(
          "span.badge",
          {},
          verdict ? `${verdict.label} ${change(verdict.ratio)}` : "not measured",
        ),
      ),
    ),
    story(row),
    row.runs.length > 1 && [
      element("h3", {}, `History: ${plural(row.runs.length, "run")}`),
      zoomNote(row),
      runsChart("history", 340, row, (inSight, width) => historyFigure(row, inSight, width)),
      changeTable(row),
    ],
    hostHistory(row),
    errorHistory(row),
    commands(row),
    kernelSection(row),
    row.phases.length > 0 && phaseSection(row),
    sampled && [
      element("h3", {}, "Samples"),
      element(
        "p.faint",
        {},
        joined(
          plural(stats.count, "sample"),
          `min ${duration(stats.min)}`,
          `median ${duration(stats.p50)}`,
          `p99 ${duration(stats.p99)}`,
          `spread ${percent(stats.spread)}`,
        ),
      ),
      samplesChart(row),
    ],
    element("h3", {}, "Latest reading"),
    factList([
      ["id", row.id],
      ["run", joined(moment(seen), shortCommit(seen) || `commit ${NOT_RECORDED}`, seen.subject)],
      ...row.facts,
      ["error", recorded(row.error, errorText)],
      ["peak memory", recorded(row.peakBytes, memory)],
      ["samples", !sampled && (row.samples.length ? "one, so its spread is unknown" : NOT_RECORDED)],
      ["roofline", row.placement?.text],
      ["detectable slowdown", verdict?.detectable && percent(verdict.detectable)],
      ["rules out a slowdown over", verdict?.rulesOut && percent(verdict.rulesOut)],
      ["environment", !row.environment.length && NOT_RECORDED],
    ]),
    row.environment.length > 0 &&
      element("details", {}, element("summary", {}, "Environment"), factList(row.environment)),
  ];
}

const subtitle = (row) => joined(row.params, row.measure, row.group, row.distinction);

function story(row) {
  const newest = row.changes.find((each) => each.latest);
  const lines = [
    ...(row.verdict?.story ?? []),
    newest && `it came in ${commitRange(newest)}`,
    !row.verdict &&
      `the latest run on this machine did not measure it; it was last measured on ${day(runs[row.runs.at(-1)])}`,
    ...row.notes,
    row.placement?.warning,
  ].filter(Boolean);
  const items = lines.map((line) => element("li", {}, line));
  return items.length > 0 && element(`ul.story.${outcome(row)}`, {}, items);
}

function commands(row) {
  const heading = element("h3", {}, "Measure it again");
  if (!row.commands.length)
    return [heading, element("p.faint", {}, "It was imported, so there is no benchmark to run.")];
  const caution =
    runs[row.runs.at(-1)].dirty &&
    element(
      "p.faint",
      {},
      "This run had uncommitted changes, so your working tree must still hold them.",
    );
  return [heading, caution, ...row.commands.map(commandLine)];
}

function commandLine(command) {
  const onclick = async ({ target }) => {
    await navigator.clipboard.writeText(command);
    target.textContent = "Copied";
  };
  return element(
    "div.command.between",
    {},
    element("pre", {}, command),
    navigator.clipboard && element("button.plain", { onclick }, "Copy"),
  );
}

function factList(facts) {
  const known = facts.filter(([, value]) => value);
  return element(
    "dl",
    {},
    known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}
