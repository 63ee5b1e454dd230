"""Views of a run: bench_results.csv, metrics.json, verification.json, summary.md."""

import collections
import shlex
from collections.abc import Sequence

from shark.report.comparison import changes_text
from shark.report.terminal import grid, speedup, verdict
from shark.schema.changes import Changes
from shark.schema.hunt import Hunt
from shark.schema.night import Night
from shark.schema.result import FORMAT, CaseResult, Run, Timing
from shark.settings import Settings
from shark.text import code_block, csv_bytes, escape_markdown, first_line

_SHOWN_PROBLEMS = 20
COLUMNS = (
    *("model", "engine", "dialect", "device", "shape_type", "data_type", "iter/sec", "ms/iter"),
    *("vs. PyTorch/TF", "iterations", "param_count", "tags", "notes", "datetime"),
    *("framework", "ms_low", "ms_high", "ms_p95", "peak_bytes", "threads", "processes"),
    *("noisy", "tf32", "remark", "device_name", "host", "format", "tokens/sec"),
    *("target", "checked"),
    *("load_ms", "first_call_ms", "largest", "largest_ms", "largest_peak_bytes"),
)


def bench_csv(results: Sequence[CaseResult], started: str) -> bytes:
    rows = (_row(result, timing, started) for result in results for timing in result.timings)
    return csv_bytes([COLUMNS, *rows])


def _row(result: CaseResult, timing: Timing, started: str) -> list[object]:
    def ms(seconds: float | None) -> float | None:
        return seconds and seconds * 1e3

    # A baseline may have run on another device than its case.
    device = timing.device or result.device
    if device == result.device_kind:
        device = result.device
    checked = first_line(result.message) if result.gave_right_outputs else ""
    further = [each for each in result.largest if each.engine == timing.engine]
    largest = max(further, key=lambda each: each.median or 0, default=None)
    low, high = timing.interval or (None, None)
    return [
        *(result.model, timing.engine, result.dialect, device),
        *(result.shape, result.data_type, timing.median and 1 / timing.median, ms(timing.median)),
        *(speedup(result, timing), timing.iterations, result.param_count, " ".join(result.tags)),
        *(result.notes, started, result.framework, ms(low), ms(high), ms(timing.p95)),
        *(timing.peak_bytes, timing.threads, len(timing.samples), timing.noisy, timing.tf32),
        *(timing.note, result.device_name, result.host, FORMAT, timing.tokens_per_second),
        *(result.target, checked, ms(timing.load_seconds), ms(timing.first_call)),
        *((largest.inputs, ms(largest.median), largest.peak_bytes) if largest else (None,) * 3),
    ]


def metrics(results: Sequence[CaseResult]) -> dict[str, float]:
    found: dict[str, float] = {"format": FORMAT}
    for result in results:
        for timing in result.timings:
            if timing.median:
                found[f"{result.id}/{timing.engine}_ms"] = float(f"{timing.median * 1e3:.5g}")
        if result.compile:
            found[f"{result.id}/compile_s"] = result.compile.seconds
            found[f"{result.id}/module_bytes"] = result.compile.module_bytes
    return found


def verification(results: Sequence[CaseResult], green: bool) -> dict[str, float]:
    counts = collections.Counter(result.outcome for result in results)
    found: dict[str, float] = {"format": FORMAT, "green": int(green)}
    found |= {x: counts[x] for x in ("passed", "failed", "xfailed", "xpassed", "skipped")}
    for result in results:
        if result.outcome != "skipped":
            found[f"{result.id}/passed"] = int(result.outcome == "passed")
        if (error := largest_error(result)) is not None:
            found[f"{result.id}/max_error"] = error
    return found


def largest_error(result: CaseResult) -> float | None:
    """On typical inputs. None if no output was compared, or an error is not finite."""
    errors = [each.max_error for each in result.typical_accuracy]
    return max(each or 0 for each in errors) if errors and None not in errors else None


def summary(changes: Changes | None, results: Sequence[CaseResult]) -> str:
    """As Markdown."""
    changed = changes_text(changes, markdown=True) + "\n" if changes else ""
    return f"{changed}### Models\n\n{grid(results, markdown=True)}\n"


def night_markdown(
    night: Night, results: Sequence[CaseResult], base: str, settings: Settings
) -> str:
    parts = [f"## The run is {'red' if night.problems else 'green'}"]
    parts += map(escape_markdown, night.problems[:_SHOWN_PROBLEMS])
    if command := accept_command(night, settings):
        parts += ["If a slowdown is meant, accept it:", code_block(command)]
    if night.changes:
        parts.append(f"Against {escape_markdown(base)}:")
    else:
        parts.append("There is no earlier good night to compare with.")
    return "\n\n".join([*parts, summary(night.changes, results)])


def accept_command(night: Night, settings: Settings) -> str:
    latencies = night.changes.latencies if night.changes else []
    slower = [latency.case for latency in latencies if latency.verdict == "slower"]
    words = ["shark", "accept", *settings.as_words(["upload_url", "single_writer"]), "--", *slower]
    return shlex.join(words) if slower else ""


def section_markdown(title: str, lines: Sequence[str]) -> str:
    """What is added to a night's summary after its verdict."""
    items = "".join(f"- {escape_markdown(line)}\n" for line in lines)
    return f"\n### {title}\n\n{items}" if lines else ""


def hunt_lines(hunt: Hunt) -> list[str]:
    last = hunt.last
    lines = [f"seed {last.seed}; programs: {last.programs:,}; new causes: {len(last.new)}"]
    for change, names in {"new": last.new, "mended": last.mended}.items():
        causes = (hunt.causes[name] for name in names)
        lines += [f"{change}: {x.name}, {x.kind}: {x.summary}" for x in causes]
    return lines


def architectures_lines(run: Run, results: Sequence[CaseResult]) -> list[str]:
    passed, red = sum(x.gave_right_outputs for x in results), [x for x in results if x.red]
    tried, unfinished = sum(x.tried for x in results), "" if run.finished else "; it did not finish"
    lines = [f"{passed} of {tried} cases pass, and {len(red)} are not as marked{unfinished}"]
    return lines + [f"{each.label}: {verdict(each)}" for each in red[:_SHOWN_PROBLEMS]]
