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
        element("h2", {}, tagged(row)),
        element("p.faint", {}, joined(row.group, row.params, row.measure, row.machine)),
      ),
      element(
        `div.headline.${outcome(row)}`,
        {},
        element("div", {}, duration(latestSeconds(row))),
        element(
          "span.badge",
          {},
          verdict ? `${verdict.label} ${change(verdict.ratio)}` : `last measured ${day(seen)}`,
        ),
      ),
    ),
    story(row),
    row.runs.length > 1 && [
      element("h3", {}, `History: ${plural(row.runs.length, "run")}`),
      chart("history", 340, () => historyFigure(row)),
      stepTable(row),
    ],
    row.phases.length > 0 && [
      element("h3", {}, "Phases"),
      chart("parts", listHeight(row.phases.length) - 30, () => partsFigure(row)),
    ],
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
      chart("samples", 60 + 48 * sampleGroups(row).length, () => samplesFigure(row)),
    ],
    element("h3", {}, "Latest reading"),
    factList([
      ["id", row.id],
      ["run", joined(seen.started, shortCommit(seen), seen.subject)],
      ...row.facts,
      ["roofline", row.placement?.text],
      ["detectable slowdown", verdict?.detectable && percent(verdict.detectable)],
      ["rules out a slowdown over", verdict?.rulesOut && percent(verdict.rulesOut)],
    ]),
    row.environment.length > 0 &&
      element("details", {}, element("summary", {}, "Environment"), factList(row.environment)),
  ].flat();
}

function story(row) {
  const lines = [...(row.verdict?.story ?? []), ...row.notes, row.placement?.warning].filter(
    Boolean,
  );
  const command = row.verdict?.command;
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(command);
    target.textContent = "Copied";
  };
  return (
    lines.length > 0 &&
    element(
      `div.story.${outcome(row)}`,
      {},
      element(
        "ul",
        {},
        lines.map((line) => element("li", {}, line)),
      ),
      command &&
        element(
          "div.between",
          {},
          element("pre", {}, command),
          navigator.clipboard && element("button.plain", { onclick: copy }, "Copy"),
        ),
    )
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
