"""Whether two failures are the same one."""

import dataclasses
from collections.abc import Iterable, Sequence

from shark.errors import Stage, StageError
from shark.schema.entry import RINGS, InputSet
from shark.schema.failure import Distance, Failure
from shark.schema.result import Accuracy, CaseResult
from shark.toolchain.diagnostics import crash_signature, names_a_bystander, signature

# A mismatch is far worse once its error is this many times as large, which is 12 dB.
_FAR_WORSE, _FAR_WORSE_DB = 4, 12


def failure_of(
    error: StageError, stage: Stage, accuracy: Sequence[Accuracy], failed: Sequence[InputSet] = ()
) -> Failure | None:
    """None for one that is not the model's or the compiler's doing.

    `failed` are the input sets that failed in any way. `accuracy` may be of every set.
    """
    wrong = [each for each in accuracy if not each.passed]
    rings = [each.ring for each in wrong] + [each.ring for each in failed]
    ring = min(rings, key=RINGS.index, default=RINGS[0])
    innermost = [each for each in wrong if each.ring == ring]
    if accuracy and not rings and stage == "compare" and error.cause == "error":
        return Failure(stage, "error", "the outputs differ from run to run")
    failure = _failure(error, stage, innermost if stage == "compare" else ())
    if not failure or ring == "typical":
        return failure
    with_wrong_values = set(map(set_name, wrong))
    others = [name for name in map(set_name, failed) if name not in with_wrong_values]
    return dataclasses.replace(
        failure,
        ring=ring,
        sets=tuple(sorted({*map(output_name, wrong), *others})),
        close_sets=tuple(sorted(set(map(output_name, _close(accuracy, innermost))))),
    )


def set_name(each: Accuracy | InputSet) -> str:
    """By its label, since its number depends on which sets the framework accepted."""
    return " ".join(filter(None, [f"{each.ring}:", each.function, each.label]))


def output_name(each: Accuracy) -> str:
    return f"{set_name(each)}, output {each.output}"


def _close(accuracy: Sequence[Accuracy], wrong: Sequence[Accuracy]) -> list[Accuracy]:
    """The outputs that pass with an error not far below that of one that fails."""
    ratios = {x.output: x.snr_db for x in sorted(wrong, key=lambda x: x.snr_db or 0)}
    return [
        each
        for each in accuracy
        if each.passed and each.ring != "typical" and each.snr_db is not None
        if each.snr_db < (ratios.get(each.output) or 0) + _FAR_WORSE_DB
    ]


def _failure(error: StageError, stage: Stage, wrong: Sequence[Accuracy]) -> Failure | None:
    if error.cause == "timeout":
        return Failure(stage, "timeout", "")
    if error.cause == "crash" and error.signal:
        return Failure(stage, "signal", f"{error.signal.name} {crash_signature(error.log)}".strip())
    if error.cause != "error":
        return None
    if not wrong:
        return Failure(stage, "error", signature(error.diagnostic))
    return Failure(stage, "error", "wrong values", _distances(wrong))


def _distances(wrong: Sequence[Accuracy]) -> dict[str, Distance]:
    """Three digits are kept: the rest would only fill a diff."""
    outputs: dict[str, list[Accuracy]] = {}
    for each in wrong:
        outputs.setdefault(f"{each.function} {each.output} {each.name}".strip(), []).append(each)
    distances = {}
    for name, sets in outputs.items():
        errors = [each.max_error for each in sets if each.max_error is not None]
        ratios = [each.snr_db for each in sets if each.snr_db is not None]
        largest = float(f"{max(errors):.3g}") if len(errors) == len(sets) else None
        distances[name] = Distance(largest, round(min(ratios), 1) if ratios else None)
    return distances


def same_failure(known: Failure, now: Failure) -> bool:
    """A mismatch may get better, or a little worse, and still be the known one."""
    if (known.stage, known.kind, known.diagnostic) != (now.stage, now.kind, now.diagnostic):
        return False
    return all(
        name in known.outputs and not _far_worse(known.outputs[name], distance)
        for name, distance in now.outputs.items()
    )


def is_vague(failure: Failure) -> bool:
    """Wrong values, timeouts and bare signals all read alike, whatever their cause."""
    says_nothing = " " not in failure.diagnostic or names_a_bystander(failure.diagnostic)
    return bool(failure.outputs) or says_nothing


def cause_key(failure: Failure) -> tuple[str, ...]:
    return failure.stage, failure.kind, failure.diagnostic


def by_cause(results: Iterable[CaseResult]) -> dict[tuple[str, ...], list[CaseResult]]:
    """The failures among them. Vague ones share a cause only within a model, or a mark's reason."""
    causes: dict[tuple[str, ...], list[CaseResult]] = {}
    for result in results:
        if not (failure := result.failure):
            continue
        key = cause_key(failure)
        if is_vague(failure) and result.outcome == "xfailed" and result.xfail_reason:
            key += (result.xfail_reason,)
        elif is_vague(failure):
            key += (result.model, result.framework, result.kind)
        causes.setdefault(key, []).append(result)
    return causes


def is_known(known: Failure, now: Failure) -> bool:
    """Whether it is the same failure, in the same ring, and on no further input set."""
    return same_failure(known, now) and known.ring == now.ring and not new_sets(known, now)


def new_sets(known: Failure, now: Failure) -> list[str]:
    return [name for name in now.sets if name not in (*known.sets, *known.close_sets)]


def is_reducible(failure: Failure) -> bool:
    """Whether `shark reduce` takes it: a tool's own failure, wrong values or a changed input."""
    return failure.stage in ("compile", "run") or bool(failure.outputs) or overwrites(failure)


def overwrites(failure: Failure) -> bool:
    """Whether its outputs are right, and it changes an input."""
    return failure.diagnostic.startswith("the call overwrites")


def _far_worse(known: Distance, now: Distance) -> bool:
    if known.max_error is None:
        return False
    if now.max_error is None or now.max_error > _FAR_WORSE * known.max_error:
        return True
    if known.snr_db is None or now.snr_db is None:
        return False
    return now.snr_db < known.snr_db - _FAR_WORSE_DB


def describe_failure(failure: Failure) -> str:
    text = f"{failure.kind} at {failure.stage}"
    if failure.ring != "typical":
        text += f" on {failure.ring} inputs"
    if failure.diagnostic:
        text += f": {failure.diagnostic}"
    outputs = [f"output {name} {_describe(each)}" for name, each in failure.outputs.items()]
    return f"{text} ({'; '.join(outputs)})" if outputs else text


def _describe(distance: Distance) -> str:
    if distance.max_error is None:
        return "has a NaN or an infinity"
    snr = "" if distance.snr_db is None else f", SNR {distance.snr_db:.1f} dB"
    return f"is off by up to {distance.max_error:g}{snr}"
