// One night: its header, what changed, its grid of models, and its timings.
"use strict";

// The night: its colour, its reasons, and the way to the others.

const SHOWN_REASONS = 8;
const colourWord = (night) => (night.green ? "green" : night.finished ? "red" : "red, unfinished");
const release = (night) => `IREE ${night.compiler.split(" ")[0]}`;

function showNights(nights) {
  const options = () => nights.toReversed().map((x) => el("option", { value: x.name }, `${x.name} (${colourWord(x)})`));
  fill($("choice").night, options());
  fill($("choice").against, el("option", { value: "" }, "the last complete night"), options());
  // The two lists above do the same by keyboard, with two stops in place of ninety.
  fill($("nights"), nights.map((x) => Object.assign(link({ night: x.name }, "", x.green ? "passed" : "failed"), { title: `${x.name}: ${colourWord(x)}`, tabIndex: -1 })));
}

function showHeader(night, nights) {
  document.title = `${night.name}: ${colourWord(night)} · IREE model report`;
  Object.assign($("verdict"), { textContent: night.green ? "green" : "red", className: night.green ? "passed" : "failed" });
  const devices = new Map(night.cases.filter((x) => x.history).map((x) => [x.device, x.device_name || "compiled only"]));
  const commit = night.commit && `commit ${night.commit.slice(0, 12)}`;
  const started = `${night.started.slice(0, 16).replace("T", " ")} UTC`;
  fill($("facts"), present([started, commit, release(night), [...devices].map(([device, name]) => `${device}: ${name}`)]).join(" · "),
    night.name !== nights.at(-1).name && [" · an earlier night; the newest is ", nightLink(nights.at(-1).name)]);
  [...$("nights").children].forEach((node, n) => node.classList.toggle("shown", nights[n].name === night.name));
  const [first, rest] = [night.reasons.slice(0, SHOWN_REASONS), night.reasons.slice(SHOWN_REASONS)];
  fill($("reasons"), first.length > 0 && el("div", { className: "card bad" }, part("Why it is red", list(first)),
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more`), list(rest))),
  night.notes.map((text) => note(text)));
}

// By keyboard, the way past a grid of a thousand links.
function showJumps() {
  const sections = [...document.querySelectorAll("section[tabindex]")].filter((section) => section.firstChild);
  fill($("jumps"), sections.map((section) => el("button", { type: "button", onclick: () => { section.scrollIntoView(); section.focus(); } },
    section.querySelector("h2").textContent)));
}

// What changed: as the night was judged, or side by side with any other night.

const speedText = ({ verdict, speed }) => present([verdict, speed]).join(": ");

function card(id, title, items, tone = "") {
  return el("div", { id, className: `card ${items.length ? tone : ""}` }, el("h3", {}, `${title}: ${items.length}`), list(items));
}

function showChanges(night) {
  const { changes } = night;
  const found = (...findings) => changes.filter((x) => findings.includes(x.finding) && night.byId.get(x.id)?.outcome !== "xpassed")
    .map((x) => [caseLink(night, x.id), note(x.outcomes)]);
  const timed = (...verdicts) => changes.filter((x) => verdicts.includes(x.verdict)).map((x) => [caseLink(night, x.id), note(speedText(x))]);
  const explained = (outcome) => night.cases.filter((x) => x.outcome === outcome).map((x) => [caseLink(night, x.id), note(firstLine(x.message))]);
  const ifAny = (id, title, items, tone) => items.length > 0 && card(id, title, items, tone);
  const cards = changes ? [
    card("broke", "Broke or vanished", found("new failure", "mark no longer holds", "vanished", "newly marked"), "bad"),
    card("fixed", "Fixed", found("fixed")),
    card("slowed", "Slowed", timed("slower"), "bad"),
    card("undecided", "Undecided", timed("inconclusive", "incomparable"), "doubt"),
    ifAny("unchecked", "Not compared, for a cause that is not IREE", found("not checked", "not compared"), "doubt"),
  ] : [card("broke", "Failed", explained("failed"), "bad")];
  fill($("changes"), el("h2", {}, night.base ? ["Since ", nightLink(night.base)] : changes ? "Since its earlier nights" : "No earlier complete night to compare with"),
    el("div", { className: "cards" }, cards, ifAny("unexpected", "Passed, though marked", explained("xpassed"), "bad")));
}

function showComparison(night, other) {
  const ids = [...new Set([...other.byId.keys(), ...night.byId.keys()])];
  const verdict = (of, id) => of.byId.get(id)?.verdict ?? "absent";
  const seconds = (of, id) => of.byId.get(id)?.timings.find(([engine]) => engine === "shark_iree_c")?.[1];
  const differing = ids.filter((id) => verdict(other, id) !== verdict(night, id))
    .map((id) => [caseLink(night.byId.has(id) ? night : other, id), note(`${verdict(other, id)} → ${verdict(night, id)}`)]);
  const ratio = (id) => seconds(night, id) / seconds(other, id);
  const timed = ids.filter(ratio).sort((a, b) => ratio(b) - ratio(a)).map((id) => [caseLink(night, id),
    note(`${ms(seconds(other, id))} ms → ${ms(seconds(night, id))} ms`, night.byId.get(id).setting !== other.byId.get(id).setting && "; another machine or entry")]);
  fill($("changes"), el("h2", {}, "Compared with ", nightLink(other.name)),
    note(`${release(other)} → ${release(night)}. These are stored times, the most slowed first. They are not judged, since two nights differ by noise too. shark compare judges them.`),
    el("div", { className: "cards" }, card("differing", "Another verdict", differing), card("timed", "Timed on both", timed)));
}

// The night's cases under the filters: the grid, and the failures by cause.

const FIRST_MODELS = 200;
const OUTCOMES = new Map([
  ["", () => true],
  ["red", (x) => ["failed", "xpassed"].includes(x.colour)],
  ["known", (x) => x.outcome === "xfailed"],
  ["flaky", (x) => x.history?.flips],
  ["passed", (x) => x.colour === "passed"],
]);

const cellText = (x) => (x.history?.flips ? `${x.verdict}, flaky` : x.verdict);

// All the words that the night's page shows for a case, and those at the top of its dialog.
function searchText(night, x) {
  const changed = night.changeOf.get(x.id);
  return [
    x.id, cellText(x), x.outcome, x.outcome === "xfailed" && "a known failure", x.reason, x.message, x.warnings,
    x.tags, x.device_name, x.target, x.host, x.source, x.notes, night.causeOf.get(x.id)?.text,
    x.timings.map(([engine]) => engine), changed && [changed.finding, changed.outcomes, speedText(changed)],
  ];
}

function filtered(night, { q, device, outcome }) {
  const words = q.toLowerCase().split(/\s+/);
  const matches = (x) => {
    const text = present(searchText(night, x)).join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
  return night.cases.filter((x) => ["", x.device].includes(device) && OUTCOMES.get(outcome)?.(x) && matches(x));
}

function showGrid(night, shown, limit = FIRST_MODELS) {
  const column = (x) => `${x.device} ${x.shape}`;
  const tried = shown.filter((x) => x.verdict !== "-");
  const columns = [...new Set((tried.length ? tried : shown).map(column))]
    .sort((a, b) => a.split(" ")[0].localeCompare(b.split(" ")[0]) || b.localeCompare(a));
  const cell = (name, x) => {
    if (!x) return el("td", {});
    const open = labelled(name, caseLink(night, x.id, cellText(x), x.colour));
    open.ariaLabel = `${x.id}: ${open.textContent}`;
    return el("td", {}, open);
  };
  const models = [...Map.groupBy(shown, (x) => `${x.framework} ${x.model}`).values()];
  fill($("grid"), shown.length > 0 && el("tr", { className: "head" }, ["model", "framework", ...columns].map((name) => el("th", {}, name))),
    models.slice(0, limit).map((group) => el("tr", {}, el("th", {}, group[0].model), el("td", { className: "note" }, group[0].framework),
      columns.map((name) => cell(name, group.find((x) => column(x) === name))))));
  const all = count(night.cases.length, "case");
  const showAll = () => { showGrid(night, shown, Infinity); $("grid").rows[limit + 1].querySelector("a")?.focus(); };
  fill($("count"), shown.length === night.cases.length ? `${all}. ` : [
    shown.length ? `${shown.length} of ${all}. ` : "No case matches these filters. ", link({ q: "", device: "", outcome: "" }, "Clear them"), " "],
  models.length > limit && [`The first ${limit} of ${models.length} models. `, el("button", { type: "button", onclick: showAll }, "Show every model")]);
}

function showCauses(night) {
  const member = (id) => {
    const { reason, history, outcome } = night.byId.get(id);
    return [caseLink(night, id), note(present([outcome === "xfailed" && reason, history && age(history)]).join(" · "))];
  };
  const group = (title, known) => {
    const causes = night.causes.filter((cause) => cause.known === known);
    return causes.length > 0 && el("div", { id: known ? "known-causes" : "new-causes" }, part(title, causes.map((cause) => el("details", {},
      el("summary", {}, el("span", { className: known ? "xfailed" : "failed" }, `${count(cause.models, "model")}, ${cause.stage ?? "worker"}`), cause.text),
      list(cause.cases.map(member))))));
  };
  fill($("causes"), night.causes.length > 0 && [el("h2", {}, "Failures by cause"), group("New: no mark covers them", false), group("Known", true)]);
}

// Speed, over the night's cases: against the frameworks, and the steps so far.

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

const stepText = (step) => [`${step.ratio > 1 ? "slower" : "faster"}, ${change(step.ratio)}, from `, nightLink(step.night), step.note && ` (${step.note})`];

function showSteps(night, report) {
  const order = new Map(report.nights.map((each, n) => [each.name, n]));
  const steps = report.steps.flatMap(([id, own]) => own.map((step) => ({ id, ...step })))
    .filter((step) => night.byId.has(step.id) && order.get(step.night) <= order.get(night.name))
    .sort((a, b) => order.get(b.night) - order.get(a.night));
  fill($("steps"), steps.length > 0 && [el("h2", {}, "Step changes"), list(steps.map((step) => [caseLink(night, step.id), ": ", stepText(step)]))]);
}
