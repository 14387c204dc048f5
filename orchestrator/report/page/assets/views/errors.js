// How far one row's result was from its reference, run by run.

function errorHistory(row) {
  const known = row.errors.filter((error) => error !== null);
  return (
    known.length > 0 &&
    row.runs.length > 1 && [
      element("h3", {}, `Error against the reference: ${plural(known.length, "run")}`),
      chart("errors", 190, () => errorFigure(row, known)),
    ]
  );
}

function errorFigure(row, known) {
  const own = row.runs.map((index) => runs[index]);
  const top = Math.max(...known);
  // An exact result has an error of 0, which a log axis cannot show.
  const linear = { tickformat: "~e", labelalias: { "0e+0": "0" }, range: [0, 1.15 * top || 1] };
  return {
    traces: [
      {
        x: own.map((_, index) => index),
        y: row.errors,
        mode: "lines+markers", // a run between two gaps has no line
        cliponaxis: false,
        line: { color: colour("accent"), width: 1.3 },
        marker: { size: own.length > 80 ? 3 : 5 },
        hovertext: own.map((run, index) => runHover(run, errorText(row.errors[index]))),
      },
    ],
    layout: {
      showlegend: false,
      hovermode: "x",
      margin: { ...RUNS_MARGIN, t: 10 },
      xaxis: runsAxis(own),
      yaxis: spansMagnitudes(known)
        ? logAxis(known, (value) => value.toExponential(0))
        : { ...linear, ...(top === 0 && { tickvals: [0] }) },
    },
  };
}
