// The night's cases under the filters: the grid, and the failures by cause.
"use strict";

const FIRST_MODELS = 200;
const OUTCOMES = new Map([
  ["", () => true],
  ["red", (x) => ["failed", "xpassed"].includes(x.outcome)],
  ["known", (x) => x.outcome === "xfailed"],
  ["flaky", (x) => x.story?.flips],
  ["passed", (x) => x.outcome === "passed"],
]);

function filtered(night, { q, device, outcome }) {
  const words = q.toLowerCase().split(/\s+/);
  const text = (x) => [x.id, ...x.tags, x.device_name, x.verdict, x.message, x.reason].join(" ").toLowerCase();
  return night.cases.filter((x) => ["", x.device].includes(device) && OUTCOMES.get(outcome)?.(x) && words.every((word) => text(x).includes(word)));
}

function showGrid(night, shown, limit = FIRST_MODELS) {
  const column = (x) => `${x.device} ${x.shape}`;
  const tried = shown.filter((x) => x.verdict !== "-");
  const columns = [...new Set((tried.length ? tried : shown).map(column))]
    .sort((a, b) => a.split(" ")[0].localeCompare(b.split(" ")[0]) || b.localeCompare(a));
  const cell = (name, x) => {
    if (!x) return el("td", {});
    const open = caseLink(night, x.id, x.story?.flips ? `${x.verdict}, flaky` : x.verdict, x.outcome);
    open.ariaLabel = `${x.id}: ${open.textContent}`;
    open.dataset.column = name; // on a narrow screen, the cells name their columns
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
    const { reason, story, outcome } = night.byId.get(id);
    return [caseLink(night, id), note(present([outcome === "xfailed" && reason, story && age(story)]).join(" · "))];
  };
  const group = (title, known) => {
    const causes = night.causes.filter((cause) => cause.known === known);
    return causes.length > 0 && el("div", { id: known ? "known-causes" : "new-causes" }, part(title, causes.map((cause) => el("details", {},
      el("summary", {}, el("span", { className: known ? "xfailed" : "failed" }, `${count(cause.models, "model")}, ${cause.stage ?? "worker"}`), cause.text),
      list(cause.cases.map(member))))));
  };
  fill($("causes"), night.causes.length > 0 && [el("h2", {}, "Failures by cause"), group("New: no mark covers them", false), group("Known", true)]);
}
