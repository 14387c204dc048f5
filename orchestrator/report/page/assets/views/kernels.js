// The kernels that a row launches, the largest first.

const DIGEST_LETTERS = 8;
const FIRST_KERNELS = 12; // a training step has hundreds, so the rest are folded
const KERNEL_COLUMNS = [
  ["share", "share", (share) => [shareBar(share), percent(share)]],
  ["seconds", "time", duration],
  ["calls", "calls", (calls) => calls.toLocaleString("en")],
  ["grid", "grid", String],
  ["block", "block", String],
  ["registers", "registers", String],
  ["sharedBytes", "shared memory", memory],
  ["occupancy", "occupancy", (share) => `${Math.round(100 * share)}%`],
  ["digest", "digest", (title) => element("code", { title }, title.slice(0, DIGEST_LETTERS))],
];

function shareBar(share) {
  const bar = element("span.share", {});
  bar.style.setProperty("--share", percent(share));
  return bar;
}

function kernelSection(row) {
  const { kernels, kernelNames, kernelSummary } = row;
  if (!kernelSummary) return false;
  const found = new Set(foundKernels(row, state.q));
  const isFirst = (kernel, index) => index < FIRST_KERNELS || found.has(kernel.name);
  const rest = kernels.filter((kernel, index) => !isFirst(kernel, index));
  const columns = KERNEL_COLUMNS.filter(([key]) => kernels.some((each) => each[key] !== null));
  const detailed = new Set(kernels.map((kernel) => kernel.name));
  const others = kernelNames.filter((name) => !detailed.has(name));
  return [
    element("h3", {}, row.inPlace ? "Kernels, timed in place" : "Kernels of one call"),
    element("p.faint.kernel-summary", {}, kernelSummary),
    kernels.length > 0 && kernelTable(kernels.filter(isFirst), columns, found),
    rest.length > 0 &&
      element(
        "details",
        {},
        element("summary", {}, plural(rest.length, "smaller kernel")),
        kernelTable(rest, columns, found),
      ),
    others.length > 0 &&
      element(
        "details",
        { open: others.length <= FIRST_KERNELS || others.some((name) => found.has(name)) },
        element("summary", {}, `${plural(others.length, "kernel")} with only a name recorded`),
        others.map((name) => element("p", {}, kernelName(name, found))),
      ),
  ];
}

const kernelName = (name, found) =>
  element("code", {}, found.has(name) ? element("mark", {}, name) : (name ?? "name not recorded"));

// A C++ kernel's name can run to hundreds of letters, so it has a line of its own.
function kernelTable(kernels, columns, found) {
  const lines = kernels.flatMap((kernel) => [
    element(
      "tr.title",
      {},
      element(
        "td.whole",
        { colSpan: columns.length },
        kernelName(kernel.name, found),
        " ",
        element("span.faint", {}, joined(kernel.phase, kernel.op, kernel.place)),
      ),
    ),
    element(
      "tr",
      {},
      columns.map(([key, heading, text]) =>
        element(
          "td.figure",
          {},
          columnName(heading),
          kernel[key] === null ? element("span.faint", {}, NOT_RECORDED) : text(kernel[key]),
        ),
      ),
    ),
  ]);
  const headings = columns.map(([, heading]) => heading);
  return figureTable("kernels", headings, lines);
}
