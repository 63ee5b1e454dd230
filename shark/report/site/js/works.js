// The page of what works. What is shown lives in the URL: #q=…&framework=…&state=…&cause=…
"use strict";

const FIRST_CAUSES = 12;
const FIRST_LINES = 30;
const STATES = new Map([["works", "pass"], ["partly", "pass in part"], ["fails", "fail"], ["unknown", "have no verdict"]]);
const COLOURS = { works: "passed", partly: "xfailed", fails: "failed", unknown: "skipped" };

const tag = (text, className) => el("span", { className: `tag ${className}` }, text);
const causeLink = (cause) => el("a", { href: `#${new URLSearchParams({ cause: cause.key })}` }, cause.summary);

// Draws the first few of a section's items, and the rest on request.
function section(id, heading, items, limit, draw) {
  const showAll = () => section(id, heading, items, Infinity, draw);
  fill($(id), heading, items.length > 0 && draw(items.slice(0, limit)),
    items.length > limit && note(`The first ${limit} of ${items.length}. `, el("button", { type: "button", onclick: showAll }, "Show all")));
}

function causeItem(cause, open) {
  const blocks = present([cause.models.length && count(cause.models.length, "model"), cause.programs && count(cause.programs, "program")]);
  const links = Object.entries(cause.links).map(([title, name]) => [el("a", { href: `works/${name}` }, title), " · "]);
  return el("details", { open },
    el("summary", {}, el("b", {}, blocks.join(", ")), tag(cause.kind, "xfailed"), cause.change && tag(cause.change, cause.change === "new" ? "failed" : "passed"), cause.summary),
    note(`On ${cause.devices.join(", ")}`), cause.notes.map((text) => note(text)),
    cause.models.length > 0 && el("p", {}, `It blocks ${cause.models.join(", ")}.`),
    el("p", {}, links, Object.assign(causeLink(cause), { textContent: "Show only what it blocks" })));
}

function showLines(id, title, all, shown, causes) {
  if (!all.length) return;
  const totals = [...STATES].map(([state, words]) => [shown.filter((line) => line.state === state).length, words])
    .filter(([number]) => number).map(([number, words]) => `${number} ${words}`);
  const heading = [el("h2", {}, title), note(shown.length ? `${shown.length} of ${all.length}: ${totals.join(", ")}.` : "None matches these filters.")];
  const columns = [...new Set(all.flatMap((line) => Object.keys(line.cells)))].sort();
  const cell = (each) => each && tag(each.text, COLOURS[each.state]);
  const why = (line) => [line.causes.map((key) => causeLink(causes.get(key))), line.note && note(line.note)];
  section(id, heading, shown, FIRST_LINES, (lines) => table(["name", "framework", ...columns, "why"],
    lines.map((line) => [line.name, line.framework, ...columns.map((name) => cell(line.cells[name])), why(line)])));
}

function show(works) {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const [q, framework, state, key] = ["q", "framework", "state", "cause"].map((name) => wanted.get(name) ?? "");
  for (const field of $("filters").elements) {
    if (field.value !== (wanted.get(field.name) ?? "")) field.value = wanted.get(field.name) ?? "";
  }
  const causes = new Map(works.causes.map((cause) => [cause.key, cause]));
  const matches = (...texts) => q.toLowerCase().split(/\s+/).every((word) => texts.flat().join(" ").toLowerCase().includes(word));
  const filtered = (lines) => lines.filter((line) => ["", line.framework].includes(framework) && ["", line.state].includes(state)
    && (!key || line.causes.includes(key)) && matches(line.name, line.note, line.causes.map((each) => causes.get(each).summary)));
  const [architectures, operators] = [filtered(works.architectures), filtered(works.operators)];
  showLines("architectures", "Architectures", works.architectures, architectures, causes);
  showLines("operators", "Operators", works.operators, operators, causes);

  const blocking = new Set([...architectures, ...operators].flatMap((line) => line.causes));
  const shown = works.causes.filter((x) => (key ? x.key === key
    : blocking.has(x.key) || (!framework && !state && matches(x.summary, x.kind, x.change, x.models, x.notes))));
  const heading = [el("h2", {}, "Causes"), note(`${shown.length} of ${works.causes.length}. Those that block the most models are first.`)];
  section("causes", heading, shown, FIRST_CAUSES, (some) => some.map((cause) => causeItem(cause, Boolean(key))));
  fill($("chosen"), wanted.size > 0 && el("a", { href: "#" }, key ? "Show every cause" : "Clear the filters"));
}

// works/data.js calls it.
function loaded(_, works) {
  const frameworks = new Set([...works.architectures, ...works.operators].map((line) => line.framework));
  const options = (all, pairs) => [["", all], ...pairs].map(([value, text]) => el("option", { value }, text));
  fill($("filters").framework, options("Every framework", [...frameworks].sort().map((name) => [name, name])));
  fill($("filters").state, options("Every verdict", [...STATES].map(([state, words]) => [state, `Those that ${words}`])));
  fill($("facts"), works.facts.map((text) => note(text)), works.has_nights && el("p", {}, el("a", { href: "index.html" }, "The nights")));
  $("filters").addEventListener("submit", (event) => event.preventDefault());
  $("filters").addEventListener("input", () => location.replace(`#${new URLSearchParams([...new FormData($("filters"))].filter(([, value]) => value))}`));
  window.addEventListener("hashchange", () => show(works));
  show(works);
}
