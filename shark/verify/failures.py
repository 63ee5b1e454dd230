"""Whether two failures are the same one."""

from collections.abc import Sequence

from shark.errors import Stage, StageError
from shark.schema.failure import Distance, Failure
from shark.schema.result import Accuracy
from shark.toolchain.diagnostics import crash_signature, signature

# A mismatch is far worse once its error is this many times as large, which is 12 dB.
_FAR_WORSE, _FAR_WORSE_DB = 4, 12


def failure_of(error: StageError, stage: Stage, accuracy: Sequence[Accuracy]) -> Failure | None:
    """None for one that is not the model's or the compiler's doing."""
    if error.cause == "timeout":
        return Failure(stage, "timeout", "")
    if error.cause == "crash" and error.signal:
        return Failure(stage, "signal", f"{error.signal.name} {crash_signature(error.log)}".strip())
    if error.cause != "error":
        return None
    if not accuracy:
        return Failure(stage, "error", signature(error.diagnostic))
    if all(each.passed for each in accuracy):
        return Failure(stage, "error", "the outputs differ from run to run")
    return Failure(stage, "error", "wrong values", _distances(accuracy))


def _distances(accuracy: Sequence[Accuracy]) -> dict[str, Distance]:
    """Of the outputs that fail. Three digits are kept: the rest would only fill a diff."""
    outputs: dict[str, list[Accuracy]] = {}
    for each in accuracy:
        if not each.passed:
            outputs.setdefault(f"{each.function} {each.output} {each.name}".strip(), []).append(
                each
            )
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


def is_reducible(failure: Failure) -> bool:
    """Whether `shark reduce` takes it: a tool's own failure, or wrong values."""
    return failure.stage in ("compile", "run") or bool(failure.outputs)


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
    if failure.diagnostic:
        text += f": {failure.diagnostic}"
    outputs = [f"output {name} {_describe(each)}" for name, each in failure.outputs.items()]
    return f"{text} ({'; '.join(outputs)})" if outputs else text


def _describe(distance: Distance) -> str:
    if distance.max_error is None:
        return "has a NaN or an infinity"
    snr = "" if distance.snr_db is None else f", SNR {distance.snr_db:.1f} dB"
    return f"is off by up to {distance.max_error:g}{snr}"
