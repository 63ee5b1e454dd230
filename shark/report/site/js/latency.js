// Speed, over the night's cases: against the frameworks, and the steps so far.
"use strict";

const FIRST_ROWS = 40;

const speedups = (x) => present([
  Object.entries(x.speedups).map(([engine, ratio]) => `${ratio.toFixed(2)}× the speed of ${engine}`),
  x.tokens_per_second && `${figure(x.tokens_per_second)} tokens/sec`]);

function showLatency(night, shown, limit = FIRST_ROWS) {
  const timed = shown.filter((x) => x.timings.length);
  if (!timed.length) return fill($("latency"));
  const drawn = timed.slice(0, limit);
  const x = scale(drawn.flatMap((each) => each.timings.flatMap(([, median, interval]) => interval ?? median)), 0, 100, true);
  const dot = ([engine, median, interval]) => {
    const [low, high] = (interval ?? [median, median]).map(x.at);
    return el("div", { className: "track", title: `${engine}: ${ms(median)} ms`, style: `color: ${colourOf(engine)}` },
      el("b", { style: `left: ${low}%; width: ${high - low}%` }), el("i", { style: `left: ${x.at(median)}%` }));
  };
  const own = (each) => each.timings.filter(([engine]) => engine === "shark_iree_c").map(([, median]) => `${ms(median)} ms`);
  const engines = [...new Set(drawn.flatMap((each) => each.timings.map(([engine]) => engine)))].sort();
  const showAll = () => { showLatency(night, shown, Infinity); $("latency").querySelectorAll(".row a")[limit].focus(); };
  fill($("latency"), el("h2", {}, "Latency against the frameworks"),
    note("Milliseconds a call. Each line spans the medians of the processes."),
    legend(engines.map((name) => ({ name, colour: colourOf(name) }))),
    el("div", { className: "chart" },
      el("div", { className: "row axis" }, el("div", {}), el("div", {}, x.ticks.map((tick) => el("span", { style: `left: ${x.at(tick)}%` }, ms(tick))))),
      drawn.map((each) => el("div", { className: "row" },
        el("div", {}, caseLink(night, each.id), note([...own(each), ...speedups(each)].join(" · "))), el("div", {}, each.timings.map(dot))))),
    drawn.length < timed.length && note(`The first ${drawn.length} of ${timed.length} timed cases. `, el("button", { type: "button", onclick: showAll }, "Show all")));
}

const stepText = (step) => [`${change(step.ratio)} from `, nightLink(step.night), step.note && ` (${step.note})`];

function showSteps(night, report) {
  const order = new Map(report.nights.map((each, n) => [each.name, n]));
  const steps = report.steps.flatMap(([id, own]) => own.map((step) => ({ id, ...step })))
    .filter((step) => night.byId.has(step.id) && order.get(step.night) <= order.get(night.name))
    .sort((a, b) => order.get(b.night) - order.get(a.night));
  fill($("steps"), steps.length > 0 && [el("h2", {}, "Step changes"), list(steps.map((step) => [caseLink(night, step.id), ": ", stepText(step)]))]);
}
