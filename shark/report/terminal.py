"""Results as a person reads them."""

import collections
import textwrap
from collections.abc import Sequence

from shark.report.agreement import agreement_lines
from shark.report.gap import gap_text
from shark.schema.names import SHAPES
from shark.schema.result import NATIVE, CaseResult, CompileCost, Profile, Timing
from shark.settings import Settings
from shark.text import milliseconds, scaled, table

_NOT_IREE = {
    "setup": "the cause is the row, its data, its export or the options, not IREE",
    "machine": "the cause is this machine, not IREE",
    "harness": "the cause is a bug in the suite, not IREE",
}


def failure(result: CaseResult) -> str:
    what = "passed, though marked" if result.outcome == "xpassed" else "failed"
    where = f" at {result.stage}" if result.stage else ""
    if result.cause in _NOT_IREE:
        where += f" ({_NOT_IREE[result.cause]})"
    lines = [*result.message.splitlines(), *_greedy(result), *agreement_lines(result.agreement)]
    if result.stage in ("compile", "run") and result.commands and result.cause != "machine":
        lines.append(f"command: {result.commands[-1]}")
    if result.reproducer:
        lines.append(f"reproducer: {result.reproducer}")
    return f"{result.label} {what}{where}\n" + textwrap.indent("\n".join(lines), "  ")


def success(result: CaseResult) -> str:
    typical = result.typical_accuracy
    error = max((each.max_error or 0 for each in typical), default=0)
    snr = min((each.snr_db for each in typical if each.snr_db is not None), default=None)
    figures = f"largest error {error:.2g}" + ("" if snr is None else f", SNR {snr:.0f} dB")
    if all(each.bit_exact for each in result.accuracy):
        figures = "bit-exact"
    elif not typical:
        figures = "it picks among equal values"
    functions = dict.fromkeys(each.function for each in result.accuracy if each.function)
    checked = f" in {', '.join(functions)}" if functions else ""
    lines = [f"{result.label} passed{checked}: {figures}", *result.message.splitlines()]
    lines += [str(x) for x in result.limits if x.verdict != "unchecked"]  # those are warnings
    if own := [each.framework_snr_db for each in typical if each.framework_snr_db is not None]:
        worst = max(each.framework_max_error or 0 for each in typical)
        lines.append(f"the framework itself: largest error {worst:.2g}, SNR {min(own):.0f} dB")
    return "\n  ".join([*lines, *_greedy(result), *agreement_lines(result.agreement)])


def passes(results: Sequence[CaseResult]) -> str:
    return "\n".join(success(each) for each in results if each.outcome == "passed")


def _greedy(result: CaseResult) -> list[str]:
    steps = [each for each in result.accuracy if each.same_token is not None]
    if parting := next((each for each in steps if not each.same_token), None):
        return [f"greedy decoding parts from the framework's tokens at {parting.label}"]
    return [f"greedy decoding gives the framework's {len(steps)} tokens"] if steps else []


def verdict(result: CaseResult) -> str:
    stage: str | None = "timeout" if result.cause == "timeout" else result.stage
    if result.ring in ("edge", "extreme"):
        stage = f"{result.ring}:{stage}"
    if result.marked_skip:
        return "skip"
    if result.unchecked:
        return "timed, unchecked" if result.timings else "unchecked"
    if result.outcome == "passed" and any(x.verdict == "unchecked" for x in result.limits):
        return "pass, limits unchecked"
    return {
        "passed": "pass",
        "failed": f"FAIL {stage or 'worker'}",
        "xfailed": f"xfail {stage}",
        "xpassed": "XPASS",
        "skipped": "compiled" if result.tried else "-",
    }[result.outcome]


def grid(results: Sequence[CaseResult], markdown: bool = False) -> str:
    """Models down, devices across. A device on which nothing was tried has no column."""
    shown = [result for result in results if verdict(result) != "-"]
    devices = dict.fromkeys(result.device for result in shown)
    shapes = [shape for shape in SHAPES if any(result.shape == shape for result in shown)]
    columns = [(device, shape) for device in devices for shape in shapes]
    cells = {(r.model, r.framework, r.device, r.shape): verdict(r) for r in results}
    rows = [
        [*model, *(cells.get((*model, *column), "") for column in columns)]
        for model in dict.fromkeys((result.model, result.framework) for result in results)
    ]
    head = [["model", "framework", *(" ".join(each) for each in columns)]]
    if any(result.device_kind for result in shown):
        chips = {
            x.device: textwrap.shorten(x.target, 24, placeholder=" …") for x in shown if x.target
        }
        head.append(["compiled for", "", *(chips.get(device, "") for device, _ in columns)])
    return table([*head, *rows], markdown)


def sections(results: Sequence[CaseResult], settings: Settings) -> dict[str, str]:
    """The closing tables, by title."""
    found = {"models": grid(results)}
    if settings.benchmark:
        found["compile cost"] = compile_costs(results)
    if any(result.timings for result in results):
        found["timings"] = timings(results)
    found |= {f"layers of {x.label}": gap_text(x.gap) for x in results if x.gap}
    return found


def footnotes(results: Sequence[CaseResult], settings: Settings) -> list[str]:
    """Which devices were run, why cases were skipped, each warning once, and where files are."""
    compiled = [x for x in results if x.reached in ("compile", "run", "compare", "benchmark")]
    compiled = [x for x in compiled if x.outcome != "xpassed" or x.reached != "compile"]
    lines = list(dict.fromkeys(map(_device_line, compiled)))
    lines += [
        f"{result.label} fails, and passes on {', '.join(result.passes_on)}"
        for result in results
        if result.red and result.passes_on
    ]
    untried = [x for x in results if x.outcome == "skipped" and (x.unchecked or not x.tried)]
    skipped = collections.Counter(x.message for x in untried if not x.no_such_case)
    lines += [f"{count} skipped: {why}" for why, count in skipped.items()]
    if len({x.model for x in results}) == 1:  # in a long list, the table's dashes say enough
        lines += dict.fromkeys(x.message for x in untried if x.no_such_case)
    lines += dict.fromkeys(f"warning: {warning}" for x in results for warning in x.warnings)
    if any(result.profile for result in results):
        lines.append(f"dispatch timings: {settings.dispatch_benchmarks_dir}")
    if any(result.reproducer for result in results):
        lines.append(f"reproducers: {settings.repro_dir}")
    return [*lines, f"results: {settings.results_dir}"]


def _device_line(result: CaseResult) -> str:
    if not result.device_name:
        return f"{result.device}: compiled only, not run"
    if result.outcome == "skipped" and not result.unchecked:
        return f"{result.device}: {result.message}"
    software = " (a software device)" if result.software else ""
    return f"{result.device}: run on {result.device_name}{software}"


def speedup(result: CaseResult, timing: Timing) -> float | None:
    """Against the source framework, where that ran on the same device and gave the goldens."""
    if (base := result.timing(result.framework)) and base.comparable and timing.comparable:
        return base.median and timing.median and base.median / timing.median
    return None


def against_fastest(result: CaseResult, timing: Timing) -> str:
    """For one of IREE's engines: its speed over that of the fastest engine that is not IREE's."""
    others = {
        each.engine: each.median
        for each in result.timings
        if each.median and each.comparable and not each.engine.startswith("shark_")
    }
    if not (others and timing.median and timing.engine.startswith("shark_")):
        return "-"
    fastest = min(others, key=others.__getitem__)
    return f"{others[fastest] / timing.median:.2f}x {fastest}"


def timings(results: Sequence[CaseResult]) -> str:
    """A column that no engine has a figure for is left out."""
    lines = []
    for result in results:
        for each in result.timings:
            ratio = speedup(result, each)
            ratios = (f"{ratio:.2f}x" if ratio else "-", against_fastest(result, each))
            label = result.label if each is result.timings[0] else ""
            lines.append(_timing_line(label, each, ratios))
        lines += [_timing_line(f"  at {each.inputs}", each, ("-", "-")) for each in result.largest]
    names = [name for name in lines[0] if any(line[name] != "-" for line in lines)]
    return table([names, *([line[name] for name in names] for line in lines)]) + _advice(results)


def _timing_line(label: str, timing: Timing, ratios: tuple[str, str]) -> dict[str, str]:
    rate = timing.tokens_per_second
    return {
        "case": label,
        "engine": timing.engine,
        "ms": milliseconds(timing.median),
        "interval": " to ".join(map(milliseconds, timing.interval or ())) or "-",
        "p95": milliseconds(timing.p95),
        "tokens/sec": f"{rate:.1f}" if rate else "-",
        "first token ms": milliseconds(timing.first_token),
        "vs. framework": ratios[0],
        "vs. fastest other": ratios[1],
        "load ms": milliseconds(timing.load_seconds),
        "first call ms": milliseconds(timing.first_call),
        "calls": str(timing.iterations),
        "peak": scaled(timing.peak_bytes, "B"),
        "": "; ".join(filter(None, ["noisy" if timing.noisy else "", timing.note])),
    }


def _advice(results: Sequence[CaseResult]) -> str:
    timed = [x for x in results if x.default_flags and x.kind == "cpu" and x.timing(NATIVE)]
    if not (models := list(dict.fromkeys(each.model for each in timed))):
        return ""
    export = " --export fast" if all(map(_takes_export, timed)) else ""
    subject = f"{models[0]} has" if len(models) == 1 else f"{len(models)} models have"
    advice = f"try --flags fast{export}, or shark tune"
    return f"\n{subject} no flags, and IREE's defaults are often slow: {advice}"


def _takes_export(result: CaseResult) -> bool:
    generates = any(each.first_token for each in result.timings)
    return result.framework == "torch" and bool(result.source) and not generates


def compile_costs(results: Sequence[CaseResult]) -> str:
    costs = [(result, result.compile) for result in results if result.compile]
    rows = [["case", "compile s", "peak", "module", "dispatches", "transient", "longest phase", ""]]
    for result, cost in costs:
        phase = max(cost.phases, key=cost.phases.__getitem__, default=None)
        rows.append(
            [
                result.label,
                f"{cost.seconds:.1f}",
                scaled(cost.peak_bytes, "B"),
                scaled(cost.module_bytes, "B"),
                str(cost.dispatch_count),
                _transient(result, cost),
                f"{phase} {cost.phases[phase]:.1f} s" if phase else "-",
                "from the shared cache" if cost.shared else "from the cache" if cost.cached else "",
            ]
        )
    return table(rows)


def _transient(result: CaseResult, cost: CompileCost) -> str:
    """Where sizes are dynamic, it was measured at each size that was timed."""
    timed = [x for x in (*result.timings, *result.largest) if x.transient_bytes is not None]
    measured = [f"{scaled(x.transient_bytes, 'B')} at {x.inputs}" for x in timed]
    return ", ".join(measured) or scaled(cost.transient_bytes, "B")


def ordered_dispatches(label: str, profile: Profile) -> str:
    total = milliseconds(sum(each.seconds for each in profile.dispatches))
    method = "each timed alone"
    if profile.call_seconds:
        method = f"of a profiled call of {milliseconds(profile.call_seconds)} ms"
    rows = [
        [
            *(str(x.number), milliseconds(x.seconds), f"{x.share:.1%}", f"{x.calls:g}"),
            *(x.name, ", ".join(x.layers[:3])),
        ]
        for x in profile.dispatches
    ]
    lines = [
        f"{label}: {len(rows)} dispatches take {total} ms, {method}",
        table([["dispatch", "ms", "share", "calls", "name", "from"], *rows]),
        *(f"rerun {x.number}: {x.command}" for x in profile.dispatches if x.command),
    ]
    return "\n".join(lines) + "\n"
