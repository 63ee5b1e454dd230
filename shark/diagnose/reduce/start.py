"""The first specimen: the whole program, and one call of it that fails."""

import dataclasses
from collections.abc import Iterator

from shark.diagnose.reduce.lab import Lab
from shark.diagnose.reduce.original import NotReducible, Original
from shark.diagnose.reduce.outline import Outline
from shark.diagnose.reduce.severity import Severity, severity_of
from shark.diagnose.reduce.specimen import Evidence, Specimen
from shark.schema import tensors
from shark.schema.entry import InputSet
from shark.system.journal import Journal


def severity_in(original: Original) -> Severity | None:
    if not (wrong := original.wrong):
        return None
    each = original.module.program.sets[wrong.input_set]
    golden = each.goldens[each.positions.index(wrong.output)]
    return severity_of(wrong, tensors.load(original.module.entry.path, golden))


def first_specimen(lab: Lab, journal: Journal) -> Specimen:
    original, module = lab.original, lab.original.module
    with module.mlir.open("rb") as file:
        outline = Outline(sum(1 for _ in file), ())
    function = next(iter(module.program.functions), module.program.function)
    whole = Specimen(module.mlir, function, outline, module.compile_flags, module.run_flags)
    seen = Evidence(module.path, original.error)
    if not lab.runs:
        return dataclasses.replace(whole, run_flags=(), evidence=seen)
    *earlier, call = _calls(lab, whole, journal)
    if not original.wrong:
        return dataclasses.replace(call, evidence=seen)
    if module.program.carried:  # the fault may be in what an earlier call handed on
        found = next(filter(None, (lab.examine(x, journal) for x in (*earlier, call))), None)
    else:
        found = lab.mismatched(call, module.path, lab.saved(original.outputs), journal)
    if not found:
        raise NotReducible("its outputs differ from the reference's by no more than rounding")
    return found


def _calls(lab: Lab, whole: Specimen, journal: Journal) -> Iterator[Specimen]:
    """The call that fails, after any that it depends on. What they carry over is an input."""
    module, wrong, last = lab.original.module, lab.original.wrong, lab.original.input_set
    program = module.program
    state: dict[str, str] = {}
    for number in range(0 if program.carried else last, last + 1):
        each = program.sets[number]
        files = (state.get(x.file) or str(module.entry.path / x.file) for x in each.inputs)
        inputs = [dataclasses.replace(x, file=y) for x, y in zip(each.inputs, files, strict=True)]
        types = _output_types(each)
        judged = list(range(len(types) - len(each.carried), len(types)))
        if wrong and number == last:
            judged.insert(0, wrong.output)
        call = dataclasses.replace(
            whole,
            function=program.function_of(each),
            outline=Outline(whole.lines, types),
            inputs=tuple(inputs),
            judged=tuple(judged) if wrong else (),
        )
        yield call
        if each.carried and number < last:
            outputs = (lab.right_outputs if wrong else lab.suspect_outputs)(call, journal)
            pairs = zip(reversed(each.carried), reversed(outputs), strict=False)
            state |= {tensor.file: value.file for tensor, value in pairs}


def _output_types(each: InputSet) -> tuple[str, ...]:
    """Where these are wrong, as for an unchecked output, the runner asks the module."""
    by_position = dict(zip(each.positions, each.goldens, strict=True))
    checked = (by_position.get(at) for at in range(each.output_count - len(each.carried)))
    types = [x.output_type or x.type if x else "f32" for x in checked]
    return (*types, *(tensor.type for tensor in each.carried))
