// What one night measured of one case.
"use strict";

const IREE = colourOf("shark_iree_c");

function accuracyPart({ accuracy, rule, rtol, atol }) {
  return accuracy.length > 0 && part(`Accuracy, at ${rule || `rtol=${rtol}, atol=${atol}`}`, table(
    ["set", "output", "type", "mismatches", "largest error", "SNR dB", "cosine"],
    accuracy.map((x) => [x.label || x.input_set, x.name, `${x.type}[${x.shape}]`, x.mismatches, figure(x.max_error), x.bit_exact ? "exact" : figure(x.snr_db), x.cosine?.toFixed(6) ?? "-"])));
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
