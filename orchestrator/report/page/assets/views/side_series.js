// What a row records beside its time, run by run: its host time and its error.

const hostHistory = (row) =>
  sideHistory(row, "host", "Host time", row.hostHistory, duration, (known) =>
    spansMagnitudes(known)
      ? logAxis(known, duration, TIME_AXIS)
      : { ...TIME_AXIS, range: [0, 1.15 * Math.max(...known) || 1] },
  );

const errorHistory = (row) =>
  sideHistory(row, "errors", "Error against the reference", row.errors, errorText, errorAxis);

// An exact result has an error of 0, which a log axis cannot show.
function errorAxis(known) {
  const [top, format] = [Math.max(...known), { tickformat: "~e" }];
  if (spansMagnitudes(known)) return logAxis(known, (value) => value.toExponential(0), format);
  const linear = { ...format, labelalias: { "0e+0": "0" }, range: [0, 1.15 * top || 1] };
  return top === 0 ? { ...linear, tickvals: [0] } : linear;
}

// Charts one figure over a row's runs.
// `values` has one for each of the row's runs, which is null where it was not recorded.
function sideHistory(row, kind, title, values, text, axisFor) {
  const known = values.filter((value) => value !== null);
  if (!known.length || row.runs.length < 2) return false;
  const lacking = values.length - known.length;
  const own = row.runs.map((index) => runs[index]);
  const figure = ([from, to]) => ({
    traces: [
      {
        x: own.map((_, index) => index),
        y: values,
        mode: "lines+markers", // a run between two gaps has no line
        cliponaxis: false,
        line: { color: colour("accent"), width: 1.3 },
        marker: { size: to - from >= MOST_MARKED_RUNS ? 3 : 5 },
        hovertext: own.map((run, index) => runHover(run, recorded(values[index], text))),
      },
    ],
    layout: { showlegend: false, margin: { t: 10 }, yaxis: axisFor(known) },
  });
  return [
    element("h3", {}, `${title}: ${plural(known.length, "run")}`),
    lacking > 0 && element("p.faint", {}, `It was not recorded in ${plural(lacking, "other run")}.`),
    runsChart(kind, 190, row, figure),
  ];
}
