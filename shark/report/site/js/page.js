// The page's address, its data, and what it draws for them.
"use strict";

// What is shown lives in the URL: #night=…&against=…&q=…&device=…&outcome=…&case=…

const KEYS = ["night", "against", "q", "device", "outcome", "case"];

function address() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(KEYS.map((key) => [key, given.get(key) ?? ""]));
}

// It names the night even if that is the newest, so that it shows the same when there are newer ones.
function urlWith(changes) {
  const view = { ...address(), night: address().night || $("choice").night.value, ...changes };
  return `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
}

function go(changes, replace = false) {
  if (replace) location.replace(urlWith(changes));
  else location.hash = urlWith(changes);
}

// Following one keeps the filters as they are then, and not as they were when it was made.
function link(changes, text, className = "") {
  const node = el("a", { href: `#${new URLSearchParams(changes)}`, className }, text);
  node.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  return node;
}

const caseLink = (night, id, text = id, className = "") =>
  (night.byId.has(id) ? link({ night: night.name, case: id }, text, className) : text);
const nightLink = (name) => link({ night: name, against: "" }, name);

// The site's data. Each file is a script that calls `loaded`, since a page on disk cannot fetch.

const files = new Map();
const arrived = new Map();
const loaded = (name, value) => arrived.set(name, value);

function load(name) {
  if (!files.has(name)) {
    files.set(name, new Promise((resolve, reject) => {
      const onerror = () => {
        files.delete(name);
        reject(new Error(`The site has no ${name}. If it was rebuilt, reload the page.`));
      };
      document.head.append(el("script", { src: name, onerror, onload: () => resolve(arrived.get(name)) }));
    }));
  }
  return files.get(name);
}

const nightsLoaded = new Map();

async function loadNight(card) {
  if (!nightsLoaded.has(card)) {
    const night = await load(`nights/${card.key}/night.js`);
    const byId = (lines) => new Map(lines.map((each) => [each.id, each]));
    const causeOf = new Map(night.causes.flatMap((cause) => cause.cases.map((id) => [id, cause])));
    nightsLoaded.set(card, { ...card, ...night, byId: byId(night.cases), changeOf: byId(night.changes ?? []), causeOf });
  }
  return nightsLoaded.get(card);
}

async function loadCase(night, { key }) {
  const [details, readings] = await Promise.all([load(`nights/${night.key}/${key[0]}.js`), load(`cases/${key}.js`)]);
  if (!details[key]) throw new Error("This case has left the site. Reload the page.");
  return { ...details[key], readings };
}

// From the URL to the page. Only what has changed is drawn again, so the focus stays where it is.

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

  $("works").hidden = !report.works;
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
  if (line) showCase(night, line, detail, report);
  else if ($("case").open) $("case").close("by the URL");
  tell(troubles.join(" "));
}

// An open dialog covers all else, so the notice goes inside it.
function tell(trouble) {
  ($("case").open ? $("case").querySelector("form") : document.body).prepend($("trouble"));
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
