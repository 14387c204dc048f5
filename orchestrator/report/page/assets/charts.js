// Everything that knows Plotly: its look, its markup and when a chart is drawn.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const PALETTE = [
  "#e8871e",
  "#1aa39a",
  "#9c5fd0",
  "#d9568c",
  "#7a9a22",
  "#3aa0dc",
  "#a9744f",
  "#7d879c",
];
const paletteColour = (index) => PALETTE[index % PALETTE.length];
const TAGS = unique(rows.map((row) => row.baseline))
  .filter((tag) => tag !== null)
  .sort(byName);
const tagColour = (tag) => (tag === null ? colour("accent") : paletteColour(TAGS.indexOf(tag)));

// Breaks a text into lines. Names are never cut, since they often differ only at their ends.
function wrapped(text, longest) {
  const word = new RegExp(`[^ /_]{1,${longest - 1}}[ /_]?|[ /_]`, "gu");
  const lines = [""];
  for (const each of text.match(word) ?? []) {
    if (lines.at(-1).length + each.length > longest) lines.push("");
    lines[lines.length - 1] += each;
  }
  return lines;
}

// Plotly reads tags and entities in every label, so a user's text always passes through here.
const chartText = (text, longest = narrow.matches ? 40 : 100) =>
  wrapped(text, longest)
    .map((line) => line.replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`))
    .join("<br>");

const hover = (lines) =>
  lines
    .filter(Boolean)
    .map((line) => chartText(line))
    .join("<br>");

const TIME_AXIS = { tickformat: "~s", ticksuffix: "s" };

// Gives a log axis with round labels, which `text` writes with their unit. `automatic` is the
// format of the labels that Plotly chooses where a zoom leaves too few of these in sight.
function logAxis(values, text, automatic) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const [low, high] = [Math.min(...powers), Math.max(...powers)];
  const tickvals = [];
  for (let power = Math.floor(low); power <= Math.ceil(high); power++) {
    tickvals.push(...(high - low > 2.5 ? [1] : [1, 2, 5]).map((digit) => digit * 10 ** power));
  }
  return {
    type: "log",
    automatic,
    tickvals,
    ticktext: tickvals.map((value) => text(value).replace(/\.0+ /, " ")),
  };
}

const spansMagnitudes = (values) =>
  Math.min(...values) > 0 && Math.max(...values) > 8 * Math.min(...values);

// Gives Plotly, and starts it on first use. That takes most of the page's time to load.
function plotly() {
  if (!window.Plotly) {
    document.body.append(element("script", {}, byId("library").textContent));
  }
  return window.Plotly;
}

const onScreen = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) {
        onScreen.unobserve(target);
        target.draw();
      }
    }
  },
  { rootMargin: "200px" },
);

// Makes an element that draws itself as a chart.
// `describe` takes the chart's width and gives {traces, layout}. It is called only once the chart is
// about to be seen. If it also gives `onZoom`, that gets the range that the reader chose, or null.
// A point whose customdata is an address is a link. With no height, the chart fills its parent.
function chart(kind, height, describe) {
  const node = element(`div.chart.${kind}`, {});
  if (height) node.style.height = `${height}px`;
  let figure;
  const plot = async () => {
    figure = describe(node.clientWidth);
    await plotly().react(
      node,
      figure.traces.map((trace) => ({ hoverinfo: "text", ...trace })),
      styled(figure.layout),
      {
        responsive: true,
        displaylogo: false,
        displayModeBar: narrow.matches ? false : "hover", // it would cover the legend
        modeBarButtons: [figure.onZoom ? ["toImage"] : ["toImage", "resetScale2d"]],
        doubleClick: figure.onZoom ? "autosize" : "reset+autosize",
        showTips: !figure.onZoom,
      },
    );
    await keepLabelled(node, figure.layout);
  };
  node.draw = async () => {
    if (!node.isConnected) return;
    node.redraw = plot;
    await plot();
    if (!node.isConnected) return;
    node.on("plotly_click", ({ points }) => {
      if (points[0].customdata) follow(points[0].customdata);
    });
    node.on("plotly_relayout", (changes) => {
      const isZoom = Object.keys(changes).some((name) => /axis\.(auto)?range/.test(name));
      if (!isZoom) return;
      if (figure.onZoom) figure.onZoom(changes["xaxis.autorange"] ? null : node.layout.xaxis.range);
      else keepLabelled(node, figure.layout);
    });
  };
  onScreen.observe(node);
  return node;
}

// An axis with labels at fixed values gets Plotly's own while fewer than two of them are in sight.
async function keepLabelled(node, layout) {
  for (const name of ["xaxis", "yaxis"]) {
    const { automatic, tickvals, type } = layout[name] ?? {};
    if (!automatic || !node.isConnected) continue;
    const [low, high] = node.layout[name].range.map((end) => (type === "log" ? 10 ** end : end));
    const isBare = tickvals.filter((value) => low <= value && value <= high).length < 2;
    if (isBare === (node.layout[name].tickmode === "auto")) continue;
    const changes = { [`${name}.tickmode`]: isBare ? "auto" : "array" };
    for (const [key, value] of Object.entries(automatic)) {
      changes[`${name}.${key}`] = isBare ? value : null;
    }
    await plotly().relayout(node, changes);
  }
}

function replaceContent(parent, ...children) {
  for (const node of parent.querySelectorAll(".chart")) {
    onScreen.unobserve(node);
    window.Plotly?.purge(node);
  }
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

function styled(layout) {
  const font = {
    family: getComputedStyle(document.body).fontFamily,
    size: 12,
    color: colour("faint"),
  };
  const axis = {
    automargin: true,
    gridcolor: colour("line"),
    zeroline: false,
    ticklabelstandoff: 6,
  };
  return {
    font,
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    margin: { l: 10, r: 14, t: 30, b: 10 },
    hovermode: "closest",
    dragmode: narrow.matches ? false : "zoom", // a finger on a chart must still scroll the page
    hoverlabel: {
      align: "left",
      bgcolor: colour("card"),
      bordercolor: colour("faint"),
      font: { ...font, color: colour("text") },
    },
    modebar: { bgcolor: colour("card"), color: colour("faint"), activecolor: colour("accent") },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
}

function sparkline(values) {
  const svg = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  // At least 10% from bottom to top, so that a steady row looks steady.
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const span = Math.max(high - low, 0.1 * high) || 1;
  const points = values.map((value, index) => [
    84 - (84 * (values.length - 1 - index)) / Math.max(values.length - 1, 1),
    14 - (24 * (value - (low + high) / 2)) / span,
  ]);
  const [cx, cy] = points.at(-1);
  const node = svg("svg", { class: "spark", viewBox: "0 0 84 28", "aria-hidden": true });
  node.append(svg("polyline", { points: points.join(" ") }), svg("circle", { cx, cy, r: 2.5 }));
  return node;
}
