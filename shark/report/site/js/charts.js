// Charts, as SVG and as bars of HTML. An engine has the same colour wherever it appears.
"use strict";

const ENGINE_COLOURS = new Map([["shark_iree_c", "#1f66b0"], ["shark_python", "#2a9d9f"], ["onnxruntime", "#8a4fbf"], ["onnx", "#8a4fbf"]]);
const colourOf = (engine) => ENGINE_COLOURS.get(engine) ?? "#c96a12";

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

// From values to places between two ends, with a few round values to mark.
function scale(values, from, to, log) {
  const warp = log ? Math.log10 : (value) => value;
  let [low, high] = [Math.min(...values), Math.max(...values)].map(warp);
  [low, high] = log ? [Math.floor(low), Math.floor(high) + 1] : [Math.min(low, 0), high * 1.05 || 1];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 2));
  const step = log ? Math.ceil((high - low) / 5) : unit * ((high - low) / unit > 10 ? 5 : (high - low) / unit > 5 ? 2 : 1);
  const first = Math.ceil(low / step);
  const marks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
  return {
    at: (value) => from + ((warp(value) - low) / (high - low)) * (to - from),
    ticks: marks.map((mark) => (log ? 10 ** mark : mark)),
  };
}

function legend(series) {
  return el("p", { className: "legend" }, series.map(({ name, colour }) => el("span", {}, el("i", { style: `background: ${colour}` }), name)));
}

// A series has a name, a colour and points {x, y, title, span?, size?, colour?}. `line` and `dots`
// may be false. `names` labels whole values of x. `marks` are lines {x, text} across the plot.
function plot(series, { xTitle = "", yTitle, xLog, yLog, names, marks = [] }) {
  const width = Math.min($("case-body").clientWidth, 900);
  const points = series.flatMap((each) => each.points);
  const x = scale(points.map((point) => point.x), 60, width - 12, xLog);
  const y = scale(points.flatMap((point) => point.span ?? point.y), 180, 24, yLog);
  const text = (left, top, anchor, words) => svg("text", { x: left, y: top, "text-anchor": anchor }, words);
  const ends = names ? [[60, "start", names[0]], [width - 12, "end", names.at(-1)]] : x.ticks.map((tick) => [x.at(tick), "middle", figure(tick)]);
  const drawn = ({ colour, points: own, line = true, dots = true }) => [
    line && svg("polyline", { fill: "none", stroke: colour, points: own.map((p) => `${x.at(p.x)},${y.at(p.y)}`).join(" ") }),
    own.map((p) => p.span && svg("line", { stroke: colour, x1: x.at(p.x), x2: x.at(p.x), y1: y.at(p.span[0]), y2: y.at(p.span[1]) })),
    dots && own.map((p) => svg("circle", { fill: p.colour ?? colour, cx: x.at(p.x), cy: y.at(p.y), r: p.size ?? 3 }, svg("title", {}, p.title))),
  ];
  return el("figure", { className: "chart" }, series.length > 1 && legend(series),
    svg("svg", { viewBox: `0 0 ${width} 216`, width, role: "img", "aria-label": yTitle },
      text(0, 12, "start", yTitle), text(width / 2, 212, "middle", xTitle),
      y.ticks.map((tick) => [svg("line", { class: "rule", x1: 60, x2: width - 12, y1: y.at(tick), y2: y.at(tick) }), text(54, y.at(tick) + 4, "end", figure(tick))]),
      ends.map(([left, anchor, words]) => text(left, 196, anchor, words)),
      marks.map((mark) => [
        svg("line", { class: "mark", x1: x.at(mark.x), x2: x.at(mark.x), y1: 24, y2: 180 }),
        text(x.at(mark.x), 174, x.at(mark.x) > width / 2 ? "end" : "start", mark.text)]),
      series.map(drawn)));
}

// A row has a label, a remark, and bars [value, colour].
function bars(rows) {
  const longest = Math.max(...rows.flatMap((row) => row.bars.map(([value]) => value))) || 1;
  return el("div", { className: "chart" }, rows.map((row) => el("div", { className: "row" },
    el("div", {}, row.label, note(row.remark)),
    el("div", {}, row.bars.map(([value, colour]) => el("div", { className: "bar", style: `width: ${(100 * value) / longest}%; background: ${colour}` }))))));
}
