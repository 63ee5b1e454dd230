// The dialog of a case.
"use strict";

// One case on one night, in a dialog. What leads to the fix comes first.

function showCase(night, line, detail, report) {
  const { result, links, readings } = detail;
  const text = (title, lines) => lines.some(Boolean) && part(title, el("pre", {}, lines.join("\n")));
  const steps = report.steps.find(([id]) => id === line.id)?.[1] ?? [];
  const changed = night.changeOf.get(line.id);
  const files = Object.entries(links).map(([title, name]) => el("a", { href: `nights/${night.key}/${name}` }, title));
  if (!$("case").open) $("case").showModal(); // before the charts, which take its width
  fill($("case-body"),
    el("h2", { id: "case-title" }, `${result.model} (${result.framework}, ${result.shape}, ${result.device}) `, el("span", { className: line.colour }, line.verdict)),
    note(present([night.name, result.device_kind && line.target && `compiled for ${line.target}`, result.device_name, result.software && result.device_name && "a software device", result.host && `host ${result.host}`, result.source, result.notes]).join(" · ")),
    result.outcome === "xfailed" && el("div", { id: "known" }, part("A known failure", el("p", {}, result.xfail_reason || "Its row gives no reason."), note(age(line.history)))),
    text(result.stage ? `Failed at ${result.stage}${result.cause ? ` (cause: ${result.cause})` : ""}` : result.outcome === "passed" && result.checked ? "What was checked" : "Message", [result.message]),
    changed?.verdict && el("p", { id: "speed" }, `Speed: ${speedText(changed)}`),
    el("div", { id: "again" }, Object.entries(detail.commands).map(([title, words]) => part(title, command(words))),
      note("Commands are for the top of a checkout of the list, with the suite installed."),
      files.length > 0 && list(files), result.reproducer && note(`The whole model's reproducer: ${result.reproducer}`)),
    text("Warnings", result.warnings),
    historyPart(line, readings, night, report.nights),
    accuracyPart(result), timingsPart(result, line), trendParts(readings, steps),
    gapPart(result.gap ?? detail.gap?.gap), dispatchesPart(result), phasesPart(result),
    layersPart(detail.layers), rooflinePart(detail.analysis),
    text("Flags", [...result.flags, ...result.run_flags]),
    text("The command that failed, on the night's machine", result.commands));
  if (!$("case").contains(document.activeElement)) $("case").querySelector("button").focus();
}

// One case over the nights: its verdicts, where it broke, and its speed and accuracy.

function age({ since, nights, days, from_the_start: older }) {
  return `${older ? "at least " : ""}since ${since} (${count(nights, "night")}, ${count(days, "day")})`;
}

function historyPart({ verdict, history }, readings, night, nights) {
  const end = (title, name) => {
    const { commit, compiler } = nights.find((each) => each.name === name);
    return [`${title}: `, nightLink(name), `, commit ${commit.slice(0, 12) || "unknown"}, IREE ${compiler}`];
  };
  const strip = readings.map((x) => {
    const title = `${x.night}: ${x.verdict}`;
    const className = `${x.colour} ${x.night === night.name ? "shown" : ""}`;
    return Object.assign(link({ night: x.night }, "", className), { title, tabIndex: -1 });
  });
  return el("div", { id: "history" }, part("Night by night",
    el("div", { className: "strip", ariaHidden: "true" }, strip),
    history && list(present([
      el("span", {}, `${verdict} ${age(history)}`),
      history.flips && el("span", { className: "xfailed" }, `Flaky: it has changed between passing and failing ${history.flips} times of late.`),
      history.first_bad && [
        el("span", {}, end(history.failed_before ? `Last with another failure (${history.failed_before})` : "Last good", history.last_good)),
        el("span", {}, end("First bad", history.first_bad))],
      history.bisect ? command(history.bisect) : history.no_bisect])),
    el("details", {}, el("summary", {}, "As a table"), table(["night", "verdict", "ms", "largest error"],
      readings.toReversed().map((x) => [nightLink(x.night), x.verdict, ms(x.seconds), figure(x.max_error)])))));
}

function trendParts(readings, steps) {
  const names = readings.map((x) => x.night);
  const series = (name, value, span = () => null) => ({
    name, colour: colourOf(name),
    points: readings.map((x, n) => ({ x: n, y: value(x), span: span(x), title: `${x.night}: ${figure(value(x))}` })).filter(({ y }) => y != null),
  });
  const chart = (all, options) => all[0].points.length > 1 && plot(all, { names, ...options });
  const inMs = (seconds) => seconds && seconds * 1e3;
  const baselines = [...new Set(readings.flatMap((x) => Object.keys(x.baselines)))].map((engine) => series(engine, (x) => inMs(x.baselines[engine])));
  const marks = steps.map((step) => ({ x: names.indexOf(step.night) - 0.5, text: change(step.ratio) }));
  return [
    part("Speed over time",
      chart([series("shark_iree_c", (x) => inMs(x.seconds), (x) => x.interval?.map(inMs)), ...baselines], { yTitle: "ms a call", marks }),
      steps.map((step) => [el("p", {}, stepText(step)), step.bisect && command(step.bisect)]),
      chart([series("shark_iree_c", (x) => x.tokens_per_second)], { yTitle: "tokens/sec" })),
    part("Accuracy over time", chart([series("shark_iree_c", (x) => x.max_error)], { yTitle: "largest error" })),
  ];
}

// What one night measured of one case.

const IREE = colourOf("shark_iree_c");

function accuracyPart({ accuracy, rule, rtol, atol }) {
  return accuracy.length > 0 && part(`Accuracy, at ${rule || `rtol=${rtol}, atol=${atol}`}`, table(
    ["set", "output", "type", "mismatches", "largest error", "SNR dB", "cosine"],
    accuracy.map((x) => [present([x.ring !== "typical" && x.ring, x.label || String(x.input_set)]).join(": "), x.name, `${x.type}[${x.shape}]`, x.mismatches, figure(x.max_error), x.bit_exact ? "exact" : figure(x.snr_db), x.cosine?.toFixed(6) ?? "-"])));
}

function timingsPart({ timings }, line) {
  return timings.length > 0 && part("Timings", note(speedups(line).join(" · ")), table(["engine", "ms", "interval", "calls", ""],
    timings.map((x) => [x.engine, ms(x.median), x.interval?.map(ms).join(" to ") ?? "-", x.iterations, present([x.noisy && "noisy", x.note]).join("; ")])));
}

function gapPart(gap) {
  return gap && part(`Layers, beside ${gap.engine}`,
    note(`The most time lost comes first. Not matched: ${percent(gap.iree_unmatched)} of IREE's time, and ${percent(gap.other_unmatched)} of ${gap.engine}'s.`),
    legend(["shark_iree_c", gap.engine].map((name) => ({ name, colour: colourOf(name) }))),
    bars(gap.lines.slice(0, 12).map((x) => ({
      label: x.layers.slice(0, 3).join(", ") + (x.repeats > 1 ? ` ×${x.repeats}` : ""),
      remark: `${ms(x.iree_seconds)} ms against ${ms(x.other_seconds)}: ${ms(x.iree_seconds - x.other_seconds)} ms lost`,
      bars: [[x.iree_seconds, IREE], [x.other_seconds, colourOf(gap.engine)]],
    }))));
}

function dispatchesPart({ profile }) {
  return profile && part("Slowest dispatches", bars(profile.dispatches.map((x) => ({
    label: `${x.number}: ${x.layers[0] ?? "no layer"}`,
    remark: `${ms(x.seconds)} ms · ${percent(x.share)} · ${count(x.calls, "call")} · ${x.name.replace(/^.*?_dispatch_\d+_?/, "")}`,
    bars: [[x.seconds, IREE]],
  }))));
}

function phasesPart({ compile }) {
  const rows = Object.entries(compile?.phases ?? {}).map(([label, seconds]) => ({ label, remark: `${figure(seconds)} s`, bars: [[seconds, IREE]] }));
  return rows.length > 0 && part(`Compile phases${compile.cached ? " (from the cache)" : ""}`, bars(rows));
}

function layersPart(layers) {
  if (!layers?.snr_db.length) return null;
  const points = layers.snr_db.map(([title, y], x) => ({ x, y, title, colour: title === layers.culprit ? "#b3261e" : IREE }));
  return part(`Layers' accuracy${layers.culprit ? `; at fault: ${layers.culprit}` : ""}`,
    plot([{ colour: IREE, points }], { xTitle: "layer, in execution order", yTitle: "SNR, dB" }));
}

function rooflinePart(analysis) {
  if (!analysis?.peaks) return null;
  const { peaks, dispatches } = analysis;
  const points = dispatches.filter((point) => point.flops && point.dispatch.seconds).map(({ flops, bytes, dispatch }) => ({
    x: flops / Math.max(bytes, 1), y: (flops * dispatch.calls) / dispatch.seconds / 1e9, title: dispatch.name, size: 3 + 12 * Math.sqrt(dispatch.share),
  }));
  const all = [peaks.flops / peaks.bandwidth, ...points.map(({ x }) => x)];
  const roof = [Math.min(...all) / 3, all[0], Math.max(...all) * 3].map((x) => ({ x, y: Math.min(peaks.flops, x * peaks.bandwidth) / 1e9 }));
  return part("Roofline", plot([{ name: "roof", colour: "#333", points: roof, dots: false }, { name: "dispatches", colour: IREE, points, line: false }],
    { xTitle: "FLOPs per byte", yTitle: "GFLOP/s", xLog: true, yLog: true }));
}
