"""Whether a run vouches for a set of entries, so that `latest` may move to them."""

from collections.abc import Sequence

from shark.schema.result import CaseResult, Run


def faults(run: Run, results: Sequence[CaseResult]) -> list[str]:
    """Why a run is not complete and green."""
    found = list(run.problems)
    if not run.finished or sorted(result.id for result in results) != sorted(run.selected):
        found.append("the run is not complete")
    if run.shard:
        found.append(f"the run is only shard {run.shard}; merge the shards first")
    return found + [
        f"{result.label} is red: it {result.outcome}" for result in results if result.red
    ]


def objections(
    run: Run, results: Sequence[CaseResult], programs: Sequence[tuple[str, str, str]]
) -> list[str]:
    """`programs` has the folder, digest and shape of each program of each entry."""
    # A known failure counts as a try only where there was a device to run on.
    tried = {(x.entry, x.shape) for x in results if x.outcome != "skipped" and x.device_name}
    found = faults(run, results) + [
        f"no {shape} case of the run tried this entry of {folder}"
        for folder, digest, shape in programs
        if (digest, shape) not in tried
    ]
    digests = {digest for _, digest, _ in programs}
    if not any(x.outcome == "passed" and x.entry in digests for x in results):
        found.append("no case of these entries passed")
    return found
