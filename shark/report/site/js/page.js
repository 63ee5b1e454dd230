// From the URL to the page. Only what has changed is drawn again, so the focus stays where it is.
"use strict";

const drawn = new Map();
let turns = 0;

function ifChanged(name, values, draw) {
  if (drawn.get(name) === JSON.stringify(values)) return;
  drawn.set(name, JSON.stringify(values));
  draw();
}

async function show() {
  const [turn, wanted, troubles] = [++turns, address(), []];
  const report = await load("data.js");
  const named = (name) => {
    const found = report.nights.find((each) => each.name === name);
    if (name && !found) troubles.push(`This site has no night ${name}.`);
    return found;
  };
  const [night, other] = await Promise.all([named(wanted.night) ?? report.nights.at(-1), named(wanted.against)].map((each) => each && loadNight(each)));
  const line = night.byId.get(wanted.case);
  if (wanted.case && !line) troubles.push(`The night ${night.name} has no case ${wanted.case}.`);
  const detail = line && await loadCase(night, line);
  if (turn !== turns) return; // the URL has changed meanwhile

  ifChanged("nights", [], () => showNights(report.nights));
  ifChanged("night", [night.name], () => {
    showHeader(night, report.nights);
    showCauses(night);
    showSteps(night, report);
    fill($("filters").device, ["", ...new Set(night.cases.map((x) => x.device))].map((value) => el("option", { value }, value || "Every device")));
  });
  ifChanged("changes", [night.name, other?.name], () => (other ? showComparison(night, other) : showChanges(night)));
  ifChanged("cases", [night.name, wanted.q, wanted.device, wanted.outcome], () => {
    const shown = filtered(night, wanted);
    showGrid(night, shown);
    showLatency(night, shown);
    showJumps();
  });
  const fields = { ...wanted, night: night.name, against: other?.name ?? "" };
  for (const field of document.querySelectorAll("[name]:is(input, select)")) {
    if (field.value !== fields[field.name]) field.value = fields[field.name];
  }
  tell(troubles.join(" "));
  if (line) showCase(night, line, detail, report);
  else if ($("case").open) $("case").close("by the URL");
}

function tell(trouble) {
  Object.assign($("trouble"), { textContent: trouble, hidden: !trouble });
}

const showOrTell = () => show().catch((error) => tell(error.message));

for (const form of [$("choice"), $("filters")]) {
  // A search is one step for Back, however many letters it has.
  form.addEventListener("input", ({ target }) => go({ [target.name]: target.value, case: "" }, target.name === "q" && Boolean(address().q)));
  form.addEventListener("submit", (event) => event.preventDefault());
}
$("case").addEventListener("close", () => {
  if ($("case").returnValue !== "by the URL") go({ case: "" });
  $("case").returnValue = "";
});
window.addEventListener("hashchange", showOrTell);
showOrTell();
