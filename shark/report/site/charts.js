// Plotly's charts. The library is large, so it is loaded when the first chart is wanted.
"use strict";

const scripts = new Map();
const logAxis = (text) => ({ type: "log", minorloglabels: "complete", title: { text } });

function loadScript(src) {
  if (!scripts.has(src)) {
    scripts.set(src, new Promise((onload, onerror) => {
      document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
    }));
  }
  return scripts.get(src);
}

// Plotly reads tags in its labels.
const label = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const ms = (seconds) => (seconds == null ? null : seconds * 1e3);

async function draw(node, traces, layout) {
  await loadScript("plotly.min.js");
  const [xaxis, yaxis] = [layout.xaxis, layout.yaxis].map((axis) => ({ automargin: true, ...axis }));
  const common = { height: 300, margin: { t: 30, r: 10, b: 40 }, legend: { orientation: "h", y: 1, yanchor: "bottom" } };
  await Plotly.react(node, traces, { ...common, ...layout, xaxis, yaxis }, { displayModeBar: false, responsive: true });
}

function errorBars(points) {
  const reach = (end, sign) => points.map(([median, interval]) => (interval ? ms(sign * (interval[end] - median)) : 0));
  return { type: "data", symmetric: false, array: reach(1, 1), arrayminus: reach(0, -1), thickness: 1.2 };
}

function latencyChart(node, cases) {
  const engines = new Map();
  for (const each of cases) {
    for (const [engine, median, interval] of each.timings) {
      if (!engines.has(engine)) engines.set(engine, []);
      engines.get(engine).push([median, interval, label(each.id)]);
    }
  }
  const traces = [...engines].map(([name, points]) => ({
    name: label(name), mode: "markers", marker: { size: 8 }, orientation: "h",
    x: points.map(([median]) => ms(median)), y: points.map((point) => point[2]), error_x: errorBars(points),
  }));
  return draw(node, traces, {
    height: 110 + 34 * cases.length, scattermode: "group",
    xaxis: logAxis("ms a call"), yaxis: { type: "category", autorange: "reversed" },
  });
}

function trendChart(node, trend, nights, framework) {
  const timed = trend.filter((point) => point.seconds);
  const x = timed.map((point) => point.night);
  const text = timed.map((point) => label(nights[point.night].name));
  const shown = x.filter((_, n) => n % Math.ceil(x.length / 6) === 0);
  const steps = timed.filter((point) => point.step);
  return draw(node, [
    { name: "shark_iree_c", x, text, y: timed.map((p) => ms(p.seconds)), error_y: errorBars(timed.map((p) => [p.seconds, p.interval])) },
    { name: label(framework), x, text, y: timed.map((p) => ms(p.baseline)) },
  ], {
    xaxis: { tickvals: shown, ticktext: shown.map((night) => label(nights[night].name)) },
    yaxis: { title: { text: "ms a call" }, rangemode: "tozero" },
    shapes: steps.map((p) => ({ type: "line", x0: p.night - 0.5, x1: p.night - 0.5, yref: "paper", y0: 0, y1: 1, line: { color: "#b3261e", dash: "dot" } })),
    annotations: steps.map((p) => ({ x: p.night - 0.5, yref: "paper", y: 0.05, xanchor: "left", text: p.step, showarrow: false })),
  });
}

function barChart(node, bars, unit) {
  const trace = { type: "bar", orientation: "h", y: bars.map(([name]) => label(name)), x: bars.map(([, value]) => value) };
  return draw(node, [trace], { height: 80 + 22 * bars.length, xaxis: { title: { text: unit } }, yaxis: { type: "category", autorange: "reversed" } });
}

function layerChart(node, layers) {
  const names = layers.snr_db.map(([name]) => name);
  const colour = names.map((name) => (name === layers.culprit ? "#b3261e" : "#1f77b4"));
  const trace = { mode: "lines+markers", y: layers.snr_db.map(([, snr]) => snr), text: names.map(label), marker: { color: colour } };
  return draw(node, [trace], { xaxis: { title: { text: "layer, in execution order" } }, yaxis: { title: { text: "SNR, dB" } } });
}

function rooflineChart(node, { peaks, dispatches }) {
  const busy = dispatches.filter((point) => point.flops && point.dispatch.seconds);
  const x = busy.map((point) => point.flops / Math.max(point.bytes, 1));
  const ridge = peaks.flops / peaks.bandwidth;
  const edge = [Math.min(ridge, ...x) / 3, ridge, Math.max(ridge, ...x) * 3];
  return draw(node, [
    { name: "roof", mode: "lines", x: edge, y: edge.map((at) => Math.min(peaks.flops, at * peaks.bandwidth) / 1e9) },
    {
      name: "dispatches", mode: "markers", x, text: busy.map((point) => label(point.dispatch.name)),
      y: busy.map(({ flops, dispatch }) => (flops * dispatch.calls) / dispatch.seconds / 1e9),
      marker: { size: busy.map((point) => 5 + 40 * Math.sqrt(point.dispatch.share)) },
    },
  ], { xaxis: logAxis("FLOPs per byte"), yaxis: logAxis("GFLOP/s") });
}
