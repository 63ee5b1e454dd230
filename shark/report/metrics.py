"""metrics.json and verification.json: flat, for tools such as DVC."""

import collections
from collections.abc import Sequence

from shark.schema.result import FORMAT, CaseResult, Run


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


def verification(run: Run, results: Sequence[CaseResult]) -> dict[str, float]:
    counts = collections.Counter(result.outcome for result in results)
    found: dict[str, float] = {"format": FORMAT, "green": int(run.green)}
    found |= {x: counts[x] for x in ("passed", "failed", "xfailed", "xpassed", "skipped")}
    for result in results:
        if result.outcome != "skipped":
            found[f"{result.id}/passed"] = int(result.outcome == "passed")
        errors = [each.max_error for each in result.accuracy]
        if errors and None not in errors:
            found[f"{result.id}/max_error"] = max(each or 0 for each in errors)
    return found
