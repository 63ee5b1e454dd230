// One case over the nights: its verdicts, where it broke, and its speed and accuracy.
"use strict";

function age({ since, nights, days, from_the_start: older }) {
  return `${older ? "at least " : ""}since ${since} (${count(nights, "night")}, ${count(days, "day")})`;
}

function storyParts({ verdict, story }, readings, night, nights) {
  const end = (title, name) => {
    const { commit, compiler } = nights.find((each) => each.name === name);
    return [`${title}: `, nightLink(name), `, commit ${commit.slice(0, 12) || "unknown"}, IREE ${compiler}`];
  };
  const strip = readings.map((x) => {
    const title = `${x.night}: ${x.verdict}${x.slower ? ", slower" : ""}`;
    const className = `${x.slower ? "failed" : x.outcome} ${x.night === night.name ? "shown" : ""}`;
    return Object.assign(link({ night: x.night }, "", className), { title, tabIndex: -1 });
  });
  return el("div", { id: "story" }, part("Night by night",
    el("div", { className: "strip", ariaHidden: "true" }, strip),
    story && list(present([
      el("span", {}, `${verdict} ${age(story)}`),
      story.flips && el("span", { className: "xfailed" }, `Flaky: it has changed between passing and failing ${story.flips} times of late.`),
      story.first_bad && [el("span", {}, end("Last good", story.last_good)), el("span", {}, end("First bad", story.first_bad))],
      story.bisect ? command(story.bisect) : story.no_bisect])),
    el("details", {}, el("summary", {}, "As a table"), table(["night", "verdict", "ms", "largest error"],
      readings.toReversed().map((x) => [nightLink(x.night), x.slower ? `${x.verdict}, slower` : x.verdict, ms(x.seconds), figure(x.max_error)])))));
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
