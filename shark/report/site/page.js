// The page. Every name, reason and log enters it as a text node, never as markup.
"use strict";

const loadedCases = {};
const { cases, changes, nights, run } = window.report;
const indexOf = new Map(cases.map((each, index) => [each.id, index]));
const $ = (id) => document.getElementById(id);
const LATENCY_ROWS = 40;

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child != null && child !== false && child !== ""));
  return node;
}

const link = (id, text = id, className = "") =>
  indexOf.has(id) ? el("a", { href: `#${encodeURIComponent(id)}`, className }, text) : text;
const figure = (value) => (value == null ? "-" : String(Number(value.toPrecision(3))));
const note = (text) => el("div", { className: "note" }, text);
const table = (header, rows) => el("div", { className: "wide" }, el("table", {},
  el("tr", {}, header.map((cell) => el("th", {}, cell))),
  rows.map((row) => el("tr", {}, row.map((cell) => el("td", {}, String(cell)))))));

function showHeader() {
  Object.assign($("verdict"), { textContent: run.green ? "green" : "red", className: run.green ? "passed" : "failed" });
  const devices = new Map(cases.filter((x) => x.verdict !== "-").map((x) => [x.device, x.device_name || "compiled only"]));
  const where = [...devices].map(([device, name]) => `${device}: ${name}`);
  $("facts").textContent = [nights.at(-1).name, `IREE ${run.versions["iree-compile"].split(" ")[0]}`, ...where].join(" · ");
  for (const problem of run.finished ? run.problems : ["the run did not finish", ...run.problems]) {
    $("facts").after(el("p", { className: "failed" }, problem));
  }
  $("nights").append(...nights.map((x) => el("span", { title: `${x.name}: ${x.green ? "green" : "red"}`, className: x.green ? "passed" : "" })));
}

function showChanges() {
  const card = (id, title, items, bad) => el("div", { id, className: `card ${bad && items.length ? "bad" : ""}` },
    el("h3", {}, `${title}: ${items.length}`), el("ul", {}, items));
  const outcome = (x) => el("li", {}, link(x.case), note(`${x.base} → ${x.new}`));
  if (!changes) {
    const red = cases.filter((x) => ["failed", "xpassed"].includes(x.outcome));
    const items = red.map((x) => el("li", {}, link(x.id), note(x.verdict)));
    $("changes").append(el("h2", {}, "No earlier run to compare with"), card("broke", "Red", items, true));
    return;
  }
  const slower = changes.latency.filter((x) => x.verdict === "slower").map((x) =>
    el("li", {}, link(x.case), note(`${figure(ms(x.base))} → ${figure(ms(x.new))} ms`)));
  const broke = [...changes.new_failures, ...changes.vanished, ...changes.newly_marked];
  $("changes").append(el("h2", {}, `Since ${nights.at(-2).name}`), el("div", { className: "cards" },
    card("broke", "Broke or vanished", broke.map(outcome), true),
    card("fixed", "Fixed", changes.fixes.map(outcome), false),
    card("slowed", "Slowed", slower, true)));
}

// Plotly takes seconds to start on a slow machine, so the chart waits until it is in view.
let timed = [];
const latencyInView = new IntersectionObserver((entries) => {
  if (!entries.at(-1).isIntersecting) return;
  latencyInView.disconnect();
  latencyChart($("latency-chart"), timed);
});

function showGrid() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const outcomes = $("outcome").value.split(" ").filter(Boolean);
  const shown = cases.filter((x) => ["", x.device].includes($("device").value)
    && words.every((word) => `${x.model} ${x.framework} ${x.tags.join(" ")}`.toLowerCase().includes(word)));
  const column = (x) => `${x.device} ${x.shape}`;
  const columns = [...new Set(shown.filter((x) => x.verdict !== "-").map(column))]
    .sort((a, b) => a.split(" ")[0].localeCompare(b.split(" ")[0]) || b.localeCompare(a));
  const models = [...Map.groupBy(shown, (x) => `${x.framework} ${x.model}`).values()]
    .filter((group) => !outcomes.length || group.some((x) => outcomes.includes(x.outcome)));
  const cell = (x) => el("td", {}, x && link(x.id, x.verdict, x.outcome));
  $("grid").replaceChildren(
    el("tr", {}, ["model", "framework", ...columns].map((name) => el("th", {}, name))),
    ...models.map((group) => el("tr", {}, el("td", {}, group[0].model), el("td", {}, group[0].framework),
      columns.map((name) => cell(group.find((x) => column(x) === name))))));
  timed = models.flat().filter((x) => x.timings.length).slice(0, LATENCY_ROWS);
  $("latency").hidden = !timed.length;
  latencyInView.disconnect();
  latencyInView.observe($("latency"));
}

function showLists() {
  $("causes").hidden = !report.causes.length;
  $("causes").append(...report.causes.map((cause) => el("details", {},
    el("summary", {}, el("span", { className: cause.known ? "xfailed" : "failed" },
      `${cause.models} ${cause.models === 1 ? "model" : "models"}, ${cause.stage ?? "worker"}`), cause.text),
    el("ul", {}, cause.cases.map((index) => el("li", {}, link(cases[index].id)))))));
  const stepped = cases.filter((x) => x.steps.length).sort((a, b) => b.steps.at(-1) - a.steps.at(-1));
  $("steps").hidden = !stepped.length;
  $("steps").append(el("ul", {}, stepped.map((x) => el("li", {}, link(x.id), ` at ${x.steps.map((n) => nights[n].name).join(", ")}`))));
}

async function showCase() {
  const index = indexOf.get(decodeURIComponent(location.hash.slice(1)));
  if (index === undefined) return $("case").close();
  await loadScript(`cases/${index}.js`);
  const { result, trend, analysis, layers } = loadedCases[index];
  const body = $("case-body");
  const part = (title, present, make) => present && body.append(el("h3", {}, title), make());
  const text = (title, lines) => part(title, lines.some(Boolean), () => el("pre", {}, lines.join("\n")));
  const chart = (title, present, plot) => {
    part(title, present, () => el("div", { className: "chart" }));
    if (present) plot(body.lastChild);
  };
  body.replaceChildren(
    el("h2", {}, `${result.model} (${result.framework}, ${result.shape}, ${result.device}) `, el("span", { className: result.outcome }, cases[index].verdict)),
    note([result.device_name, result.software && result.device_name && "a software device", `host ${result.host}`, result.source, result.notes].filter(Boolean).join(" · ")));
  if (!$("case").open) $("case").showModal();
  text(result.stage ? `Failed at ${result.stage}` : "Message", [result.message]);
  text("Warnings", result.warnings);
  text("Reproducer", [result.reproducer]);
  part(`Accuracy, at ${result.rule || `rtol=${result.rtol}, atol=${result.atol}`}`, result.accuracy.length, () => table(
    ["set", "output", "type", "mismatches", "largest error", "SNR dB", "cosine"],
    result.accuracy.map((x) => [x.input_set, x.name, `${x.type}[${x.shape}]`, x.mismatches, figure(x.max_error), x.bit_exact ? "exact" : figure(x.snr_db), x.cosine?.toFixed(6) ?? "-"])));
  part("Timings", result.timings.length, () => table(
    ["engine", "ms", "interval", "calls", ""],
    result.timings.map((x) => [x.engine, figure(ms(x.median)), x.interval?.map((end) => figure(ms(end))).join(" to ") ?? "-", x.iterations, [x.noisy && "noisy", x.note].filter(Boolean).join("; ")])));
  chart("Across runs", trend.filter((x) => x.seconds).length > 1, (node) => trendChart(node, trend, nights, result.framework));
  chart("Slowest dispatches", result.profile, (node) => barChart(node, result.profile.dispatches.slice(0, 15).map((x) => [`${x.number}: ${x.layers[0] ?? x.name}`, ms(x.seconds)]), "ms a call"));
  const phases = Object.entries(result.compile?.phases ?? {});
  chart(`Compile phases${result.compile?.cached ? " (from the cache)" : ""}`, phases.length, (node) => barChart(node, phases, "s"));
  chart(`Layers${layers?.culprit ? `; at fault: ${layers.culprit}` : ""}`, layers, (node) => layerChart(node, layers));
  chart("Roofline", analysis?.peaks, (node) => rooflineChart(node, analysis));
  text("Flags", [...result.flags, ...result.run_flags]);
  text("Commands", [...new Set(result.commands)].map((command) => `${command}\n`));
}

$("device").append(...[...new Set(cases.map((x) => x.device))].map((name) => el("option", { value: name }, name)));
$("filters").addEventListener("input", showGrid);
$("filters").addEventListener("submit", (event) => event.preventDefault());
$("case").addEventListener("close", () => history.replaceState(null, "", location.pathname));
window.addEventListener("hashchange", showCase);
showHeader();
showChanges();
showGrid();
showLists();
showCase();
