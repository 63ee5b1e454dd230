// What changed: as the night was judged, or side by side with any other night.
"use strict";

function card(id, title, items, tone = "") {
  return el("div", { id, className: `card ${items.length ? tone : ""}` }, el("h3", {}, `${title}: ${items.length}`), list(items));
}

const times = (base, now) => `${ms(base)} → ${ms(now)} ms, ${change(now / base)}`;

function showChanges(night) {
  const { changes } = night;
  const outcome = (x) => [caseLink(night, x.case), note(`${x.base} → ${x.new}`)];
  const timed = (...verdicts) => changes.latency.filter((x) => verdicts.includes(x.verdict))
    .sort((a, b) => (b.new / b.base || 0) - (a.new / a.base || 0))
    .map((x) => [caseLink(night, x.case), note(present([x.base && times(x.base, x.new), x.verdict !== "slower" && x.verdict, x.note]).join("; "))]);
  const explained = (kind) => night.cases.filter((x) => x.outcome === kind).map((x) => [caseLink(night, x.id), note(firstLine(x.message))]);
  const unexpected = explained("xpassed");
  const cards = changes ? [
    card("broke", "Broke or vanished", [...changes.new_failures, ...changes.vanished, ...changes.newly_marked].map(outcome), "bad"),
    card("fixed", "Fixed", changes.fixes.map(outcome)),
    card("slowed", "Slowed", timed("slower"), "bad"),
    card("undecided", "Undecided", timed("inconclusive", "incomparable"), "doubt"),
  ] : [card("broke", "Failed", explained("failed"), "bad")];
  fill($("changes"), el("h2", {}, night.base ? ["Since ", nightLink(night.base)] : changes ? "Since its earlier nights" : "No earlier complete night to compare with"),
    el("div", { className: "cards" }, cards, unexpected.length > 0 && card("unexpected", "Passed, though marked", unexpected, "bad")));
}

function showComparison(night, other) {
  const ids = [...new Set([...other.byId.keys(), ...night.byId.keys()])];
  const verdict = (of, id) => of.byId.get(id)?.verdict ?? "absent";
  const seconds = (of, id) => of.byId.get(id)?.timings.find(([engine]) => engine === "shark_iree_c")?.[1];
  const differing = ids.filter((id) => verdict(other, id) !== verdict(night, id))
    .map((id) => [caseLink(night.byId.has(id) ? night : other, id), note(`${verdict(other, id)} → ${verdict(night, id)}`)]);
  const ratio = (id) => seconds(night, id) / seconds(other, id);
  const timed = ids.filter(ratio).sort((a, b) => ratio(b) - ratio(a)).map((id) => [caseLink(night, id),
    note(times(seconds(other, id), seconds(night, id)), night.byId.get(id).setting !== other.byId.get(id).setting && "; another machine or entry")]);
  fill($("changes"), el("h2", {}, "Compared with ", nightLink(other.name)),
    note(`${release(other)} → ${release(night)}. These times are not judged: two nights differ by noise too. shark compare judges them.`),
    el("div", { className: "cards" }, card("differing", "Another verdict", differing), card("timed", "Timed on both", timed)));
}
