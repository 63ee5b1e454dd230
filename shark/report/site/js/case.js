// One case on one night, in a dialog. What leads to the fix comes first.
"use strict";

function showCase(night, line, detail, report) {
  const { result, links, readings } = detail;
  const text = (title, lines) => lines.some(Boolean) && part(title, el("pre", {}, lines.join("\n")));
  const steps = report.steps.find(([id]) => id === line.id)?.[1] ?? [];
  const latency = night.changes?.latency.find((x) => x.case === line.id);
  const files = Object.entries(links).map(([title, name]) => el("a", { href: `nights/${night.key}/${name}` }, title));
  if (!$("case").open) $("case").showModal(); // before the charts, which take its width
  fill($("case-body"),
    el("h2", { id: "case-title" }, `${result.model} (${result.framework}, ${result.shape}, ${result.device}) `, el("span", { className: result.outcome }, line.verdict)),
    note(present([night.name, result.device_name, result.software && result.device_name && "a software device", `host ${result.host}`, result.source, result.notes]).join(" · ")),
    result.outcome === "xfailed" && el("div", { id: "known" }, part("A known failure", el("p", {}, result.xfail_reason || "Its row gives no reason."), note(age(line.story)))),
    text(result.stage ? `Failed at ${result.stage}` : "Message", [result.message]),
    latency && el("p", {}, present([`Speed: ${latency.verdict}`, latency.base && times(latency.base, latency.new), latency.note]).join("; ")),
    el("div", { id: "again" }, Object.entries(detail.commands).map(([title, words]) => part(title, command(words))),
      note("Commands are for the top of a checkout of the list, with the suite installed."),
      files.length > 0 && list(files), result.reproducer && note(`The whole model's reproducer: ${result.reproducer}`)),
    text("Warnings", result.warnings),
    storyParts(line, readings, night, report.nights),
    accuracyPart(result), timingsPart(result, line), trendParts(readings, steps),
    gapPart(result.gap ?? detail.gap?.gap), dispatchesPart(result), phasesPart(result),
    layersPart(detail.layers), rooflinePart(detail.analysis),
    text("Flags", [...result.flags, ...result.run_flags]),
    text("The command that failed, on the night's machine", result.commands));
  if (!$("case").contains(document.activeElement)) $("case").querySelector("button").focus();
}
