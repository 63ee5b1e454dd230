"""A candidate that fails, as an entry and as a reproducer."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from shark.diagnose.candidates import Failing, RightValue, TrialRunner
from shark.diagnose.reference import peak_of
from shark.errors import StageError
from shark.pipeline import reproducer
from shark.pipeline.compare import compare
from shark.pipeline.outcome import Attempt, result_of
from shark.pipeline.run import run
from shark.schema.case import Case
from shark.schema.entry import Entry, InputSet, Program, Ranking, Rounding, Signature, Tensor
from shark.schema.row import Tolerance


def write_entry(trials: TrialRunner, failing: Failing, mlir: Path, shape: str) -> Entry:
    """In the folder of `mlir`. It has no checksums."""
    candidate = failing.candidate
    if candidate.inputs is None:
        shutil.copyfile(candidate.mlir, mlir)
        program = Program(mlir.name, candidate.function, "auto", None, ())
    else:
        program = dataclasses.replace(
            trials.write_program(candidate, mlir),
            sets=_write_sets(failing, mlir.parent),
            # Its golden was made after the earlier calls, so none of them may be left out.
            signatures={candidate.function: Signature(stateful=bool(candidate.earlier))},
        )
    whole = trials.module.entry.manifest
    manifest = dataclasses.replace(whole, programs={shape: program}, plain=False, files={})
    return Entry(mlir.parent, manifest)


def _write_sets(failing: Failing, folder: Path) -> tuple[InputSet, ...]:
    """The earlier calls have no goldens."""

    def local(tensor: Tensor, stem: str, name: str = "") -> Tensor:
        shutil.copyfile(tensor.file, folder / f"{stem}.bin")
        return dataclasses.replace(tensor, name=name or stem, file=f"{stem}.bin")

    def inputs(given: Sequence[Tensor], prefix: str = "") -> tuple[Tensor, ...]:
        return tuple(local(tensor, f"{prefix}input{n}") for n, tensor in enumerate(given))

    candidate, right = failing.candidate, failing.right
    count, places = (
        len(failing.outputs or candidate.output_types),
        range(len(candidate.inputs or ())),
    )
    sets = [
        InputSet(
            inputs=inputs(call.inputs, f"call{number}_"),
            goldens=(),
            function=call.function,
            unchecked=tuple(range(len(call.output_types) if call.function else count)),
            continues=number > 0,
            overwrites=tuple(range(len(call.inputs))),
        )
        for number, call in enumerate(candidate.earlier)
    ]
    last = InputSet(
        inputs=inputs(candidate.inputs or ()),
        goldens=(local(right.golden, "golden", "result"),) if right else (),
        references=(local(right.wide, "wide"),) if right and right.wide else (),
        unchecked=tuple(each for each in range(count) if each not in candidate.judged),
        continues=bool(sets),
        # A part of a model may change an input that the model itself changes.
        overwrites=tuple(each for each in places if each != candidate.watched),
        rounding=_rounding(right, candidate.atol) if right else (),
    )
    if right and right.ranking:
        keys = local(right.ranking.keys, "keys")
        last = dataclasses.replace(
            last, rankings=(Ranking(candidate.judged[0], keys, right.ranking.axis),)
        )
    return (*sets, last)


def _rounding(right: RightValue, atol: float) -> tuple[Rounding, ...]:
    """None where the atol covers it, since IREE's own comparison is then enough."""
    expected = right.expected(Tolerance(0, 0))
    if not (right.rounding and (allowed := expected.allowance)):
        return ()
    is_covered = allowed.atol + allowed.rtol * peak_of(expected.golden) <= atol
    return () if is_covered and not expected.any_answer else (right.rounding,)


def write_reproducer(
    trials: TrialRunner, failing: Failing, entry: Entry, case: Case, facts: Mapping[str, str]
) -> Path:
    """Returns a new folder. `case` has the tolerance that the entry's golden is held to."""
    candidate, program = failing.candidate, entry.manifest.programs[case.shape]
    module = dataclasses.replace(
        trials.planned(candidate), entry=entry, program=program, path=failing.module
    )
    # The commands and times of the search are not the reproducer's.
    context = dataclasses.replace(trials.context, journal=trials.journal())
    error, outputs = failing.error, None
    try:
        if candidate.earlier or not error:
            outputs = run(module, dataclasses.replace(context, journal=trials.journal()))
            compare(outputs, module, case.row, context)
    except StageError as raised:
        error = raised
    if error:
        error.log = error.log.replace(f"{candidate.mlir.parent}/", "")
    attempt = Attempt(
        case=case,
        device=module.device,
        entry=entry,
        program=program,
        module=module,
        outputs=outputs,
        error=error,
    )
    source = entry.manifest.recipe.source
    result = dataclasses.replace(result_of(attempt, context), source=source, entry="")
    reproducer.write_reproducer(folder := trials.folder(), result, attempt, context, facts)
    return folder
