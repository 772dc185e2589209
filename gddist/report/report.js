const { curves, best, rules, comparing } = JSON.parse(document.getElementById("plots").textContent);
const controls = document.getElementById("controls");
const chosen = curves.find((curve) => curve.chosen);
const shown = comparing ? curves : chosen ? [chosen] : [];

const BLUE = "#2563c9", ORANGE = "#d9822b", INK = "#1c2430", GREY = "#8792a2", RED = "#c22f2f", GREEN = "#187a46";
const PALETTE = [BLUE, ORANGE, GREEN, RED, "#7c4dbe", "#0f9bab", "#a8577e", GREY];
const AXIS_TITLES = { iteration: "iteration", passes: "passes over the rows", seconds: "seconds" };

// Plotly reads a little HTML in labels.
const asText = (label) => label.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const known = (values) => (values ?? []).filter((value) => value !== null);
const colourOf = (curve) => (comparing ? PALETTE[curves.indexOf(curve) % PALETTE.length] : BLUE);

function line(curve, values, name, color, style = {}) {
  const mode = known(values).length < 40 ? "lines+markers" : "lines";
  const x = curve[controls.axis.value];
  return { x, y: values, name: asText(name), mode, connectgaps: true, marker: { size: 5 }, line: { color, width: 2, ...style } };
}

function plot(id, traces, yaxis, layout = {}) {
  if (!document.getElementById(id)) return;
  const grid = { gridcolor: "#edf0f4", zeroline: false, automargin: true };
  const shared = {
    margin: { t: 10, r: 10, b: 40, l: 50 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#5d6878" },
    xaxis: { ...grid, title: { text: AXIS_TITLES[controls.axis.value] }, ...layout.x },
    yaxis: { ...grid, tickformat: "~g", hoverformat: ".7~g", ticklabelstandoff: 6, minorloglabels: "complete", ...yaxis },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    showlegend: traces.length > 1,
    hovermode: "x unified",
  };
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  Plotly.react(id, traces, { ...shared, ...layout }, { responsive: true, displaylogo: false, modeBarButtons });
}

function drawCost() {
  const scale = controls.scale.value, asGap = scale === "gap";
  const scaled = (values) => (asGap ? values.map((cost) => (cost > best ? 1 - best / cost : null)) : values);
  const traces = shown.flatMap((curve) => {
    const colour = colourOf(curve);
    if (comparing) return [line(curve, scaled(curve.exact ?? curve.cost), curve.label, colour)];
    const series = [];
    if (!curve.exact) series.push(line(curve, scaled(curve.cost), "training", colour));
    if (curve.exact && !asGap) series.push(line(curve, curve.cost, "running loss", "#a9c1ea", { width: 1 }));
    if (curve.smoothed && !asGap) series.push(line(curve, curve.smoothed, "smoothed", colour));
    if (curve.exact) series.push(line(curve, scaled(curve.exact), "exact cost of the model", INK, { width: 1 }));
    if (known(curve.validation_cost).length && !asGap) series.push(line(curve, curve.validation_cost, "validation", ORANGE));
    return series;
  });
  if (best !== null && !asGap && !comparing) {
    const minimum = line(chosen, chosen.cost.map(() => best), "minimum", GREEN, { dash: "dot", width: 1 });
    traces.push({ ...minimum, mode: "lines" });
  }
  const stops = new Map();
  rules.forEach(({ iteration }, n) => {
    if (iteration === null) return;
    const x = chosen[controls.axis.value][chosen.iteration.findIndex((drawn) => drawn >= iteration)];
    stops.set(x, (stops.get(x) ?? "") + "ABCD"[n]);
  });
  const mark = { yref: "paper", y0: 0, y1: 0.95, type: "line", line: { color: GREY, width: 1, dash: "dot" } };
  const yaxis = { type: scale === "linear" ? "linear" : "log", title: { text: asGap ? "relative gap" : "cost" } };
  if (chosen?.smoothed && scale === "linear") {
    // The noise is the story, and the first cost would flatten it.
    const later = traces.flatMap(({ y }) => known(y.slice(1))), low = Math.min(...later), high = Math.max(...later);
    yaxis.range = [low - (high - low) / 10, high + (high - low) / 10];
  }
  plot("cost", traces, yaxis, {
    shapes: [...stops.keys()].map((x) => ({ ...mark, x0: x, x1: x })),
    annotations: [...stops].map(([x, text]) => ({ x, text, yref: "paper", y: 1, showarrow: false })),
  });
}

function drawCandidates() {
  if (comparing || curves.length < 2) return;
  const sweeping = curves.some((curve) => curve.fate.startsWith("too"));
  const validating = !sweeping && known(chosen.validation_cost).length;
  const costs = (curve) => (validating ? curve.validation_cost : curve.exact ?? curve.cost);
  const traces = [...curves].sort((a, b) => a.rate - b.rate).map((curve) => {
    const colour = curve.chosen ? BLUE : curve.fate === "too large" ? RED : GREY;
    return line(curve, costs(curve), [curve.label, curve.fate].filter(Boolean).join(": "), colour, { width: curve.chosen ? 3 : 1.2 });
  });
  // Show the trial, not the winner's long tail or a loser's flight to infinity.
  const start = costs(chosen)[0], losers = curves.filter((curve) => !curve.chosen);
  const end = Math.max(...losers.map((curve) => curve[controls.axis.value].at(-1)));
  const low = Math.min(...traces.flatMap(({ x, y }) => known(y.filter((_, n) => x[n] <= end))));
  const range = sweeping && low < start ? [low - (start - low) * 0.08, start + (start - low) * 0.6] : undefined;
  const annotations = !range ? [] : traces.map(({ x, y, name, line }) => {
    const n = y.findLastIndex((cost, i) => cost !== null && x[i] <= end && cost < range[1]);
    const label = { text: name.split(":")[0].replace("rate = ", ""), font: { color: line.color }, xanchor: "left", xshift: 4, showarrow: false };
    return { ...label, x: x[n], y: y[n], visible: n > 0 };
  });
  const x = range && controls.axis.value === "iteration" ? { range: [0, end * 1.15] } : {};
  plot("candidates", traces, { range, title: { text: validating ? "validation cost" : "cost" } }, { x, annotations, showlegend: false });
}

function draw() {
  drawCost();
  drawCandidates();
  for (const name of ["gradient_norm", "learning_rate", "step_norm"]) {
    const traces = shown.map((curve) => line(curve, curve[name], curve.label ?? name, colourOf(curve)));
    const flat = new Set(traces.flatMap(({ y }) => known(y))).size < 3;
    plot(name, traces, flat ? { rangemode: "tozero" } : { type: "log" });
  }
}

// A cost that spans many powers of ten reads better on a log scale.
const spans = shown.map((curve) => Math.max(...known(curve.cost)) / Math.min(...known(curve.cost)));
if (!chosen?.smoothed && spans.some((span) => span > 30 && span < Infinity)) controls.scale.value = "log";
controls.addEventListener("change", draw);
draw();
