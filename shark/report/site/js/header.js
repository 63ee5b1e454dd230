// The night: its colour, its reasons, and the way to the others.
"use strict";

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
  const devices = new Map(night.cases.filter((x) => x.verdict !== "-").map((x) => [x.device, x.device_name || "compiled only"]));
  const commit = night.commit && `commit ${night.commit.slice(0, 12)}`;
  const started = `${night.started.slice(0, 16).replace("T", " ")} UTC`;
  fill($("facts"), present([started, commit, release(night), [...devices].map(([device, name]) => `${device}: ${name}`)]).join(" · "),
    night.name !== nights.at(-1).name && [" · an earlier night; the newest is ", nightLink(nights.at(-1).name)]);
  [...$("nights").children].forEach((node, n) => node.classList.toggle("shown", nights[n].name === night.name));
  const [first, rest] = [night.reasons.slice(0, SHOWN_REASONS), night.reasons.slice(SHOWN_REASONS)];
  fill($("reasons"), first.length > 0 && el("div", { className: "card bad" }, part("Why it is red", list(first)),
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more`), list(rest))),
  !night.stored && note("This run stored no verdict, so its colour is that of its cases alone, whatever their speed."));
}

// By keyboard, the way past a grid of a thousand links.
function showJumps() {
  const sections = [...document.querySelectorAll("section[tabindex]")].filter((section) => section.firstChild);
  fill($("jumps"), sections.map((section) => el("button", { type: "button", onclick: () => { section.scrollIntoView(); section.focus(); } },
    section.querySelector("h2").textContent)));
}
