// The kernels that one call of a row launches.

const DIGEST_LETTERS = 8;
const KERNEL_COLUMNS = [
  ["calls", "calls", (calls) => calls.toLocaleString("en")],
  ["seconds", "time", duration],
  ["grid", "grid", String],
  ["block", "block", String],
  ["registers", "registers", String],
  ["sharedBytes", "shared memory", memory],
  ["occupancy", "occupancy", (share) => `${Math.round(100 * share)}%`],
  ["digest", "digest", (title) => element("code", { title }, title.slice(0, DIGEST_LETTERS))],
];

function kernelTable({ kernels }) {
  if (!kernels.length) return false;
  const columns = KERNEL_COLUMNS.filter(([key]) => kernels.some((each) => each[key] !== null));
  // A C++ kernel's name can run to hundreds of letters, so it has a line of its own.
  const lines = kernels.flatMap((kernel) => [
    element(
      "tr.title",
      {},
      element(
        "td.whole",
        { colSpan: columns.length },
        element("code", {}, kernel.name),
      ),
    ),
    element(
      "tr",
      {},
      columns.map(([key, heading, text]) =>
        element("td.figure", {}, kernel[key] !== null && [columnName(heading), text(kernel[key])]),
      ),
    ),
  ]);
  const headings = columns.map(([, heading]) => heading);
  return [element("h3", {}, "Kernels of one call"), figureTable("kernels", headings, lines)];
}
