// What is shown lives in the URL: #night=…&against=…&q=…&device=…&outcome=…&case=…
"use strict";

const KEYS = ["night", "against", "q", "device", "outcome", "case"];

function address() {
  const text = location.hash.slice(1);
  // A link from an earlier release has only the case.
  const given = new URLSearchParams(text.includes("=") ? text : `case=${text}`);
  return Object.fromEntries(KEYS.map((key) => [key, given.get(key) ?? ""]));
}

function urlWith(changes) {
  return `#${new URLSearchParams(Object.entries({ ...address(), ...changes }).filter(([, value]) => value))}`;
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
