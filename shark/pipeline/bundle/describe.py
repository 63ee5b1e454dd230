"""What a bundle says of itself: bundle.json for programs, and README.md for people."""

import dataclasses
from collections.abc import Iterable, Sequence

from shark.schema import tensors
from shark.schema.bundle import FORMAT, Bundle, Function, Sample, SampleFile, Value
from shark.schema.entry import InputSet, Signature, Tensor
from shark.schema.inputs import TYPES
from shark.schema.result import CaseResult
from shark.text import code_block, escape_markdown, first_line, table
from shark.toolchain.module import Binary, Module


def describe(
    module: Module,
    binary: Binary,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    result: CaseResult,
) -> Bundle:
    """`binary` is the bundle's copy of the module, and the tensors are its sample."""
    program, first = module.program, module.program.sets[0]
    # IREE's integers are signless, so it is the golden that tells how to read one.
    unsigned = {n for n, x in zip(first.positions, first.goldens, strict=True) if x.type[0] == "u"}
    outputs = [
        dataclasses.replace(each, type=f"u{each.type.lstrip('u')}") if n in unsigned else each
        for n, each in enumerate(outputs)
    ]
    return Bundle(
        format=FORMAT,
        model=result.model,
        module=str(binary.path),
        sha256=module.sha256,
        weights=tuple((scope, str(path)) for scope, path in binary.archives),
        device=binary.device.uri,
        runs_on=_runs_on(result),
        compiler=result.compiler,
        compile_flags=module.compile_flags,
        run_flags=binary.run_flags,
        functions=tuple(
            _function(name, sets, program.signatures.get(name, Signature()))
            for name, sets in program.functions.items()
        ),
        stateful=any(each.stateful for each in program.signatures.values()),
        sample=Sample(program.function_of(first), _files(inputs), _files(outputs)),
        rule=result.rule,
        checked=first_line(result.message),
        limits=tuple(map(str, result.limits)),
    )


def _runs_on(result: CaseResult) -> str:
    if "host" in result.target.split():
        return (
            f"this kind of CPU alone ({result.device_name}), and may crash on another; "
            "for other machines, name a device such as x86-64-v3 or arm64"
        )
    flags = dict(flag.partition("=")[::2] for flag in result.flags)
    parts = (result.kind, flags.get("--iree-llvmcpu-target-triple"), result.target)
    return f"{' '.join(filter(None, parts))}, and was checked on {result.device_name}"


def _files(saved: Iterable[Tensor]) -> tuple[SampleFile, ...]:
    return tuple(
        SampleFile(name=x.name, file=x.file, dtype=TYPES[x.type], shape=x.shape) for x in saved
    )


def _function(name: str, sets: Sequence[InputSet], signature: Signature) -> Function:
    by_input = list(zip(*(each.inputs for each in sets), strict=True))
    dims = signature.dims or [()] * len(by_input)
    outputs: dict[int, list[Tensor]] = {}
    for each in sets:
        for position, golden in zip(each.positions, each.goldens, strict=True):
            outputs.setdefault(position, []).append(golden)
        for position, carried in enumerate(each.carried, each.output_count - len(each.carried)):
            outputs.setdefault(position, []).append(carried)
    formulas = (f"{dim} == {formula}" for dim, formula in signature.formulas.items())
    return Function(
        name=name,
        inputs=tuple(map(_value, by_input, dims)),
        outputs=tuple(_value(outputs[position]) for position in sorted(outputs)),
        ranges=signature.ranges,
        conditions=(*formulas, *signature.conditions),
    )


def _value(seen: Sequence[Tensor], dims: Sequence[int | str] = ()) -> Value:
    """Without `dims`, the shape is told from the tensors that were seen in its place."""
    element = seen[0].output_type or seen[0].type
    sizes = zip(*(each.shape for each in seen), strict=False)
    shape = dims or [size[0] if len(set(size)) == 1 else "?" for size in sizes]
    return Value(name=seen[0].name, type=element, dtype=TYPES[element], shape=tuple(shape))


def readme(bundle: Bundle) -> str:
    parts = [
        f"# {escape_markdown(bundle.model)}",
        escape_markdown(f"This module runs on {bundle.runs_on}."),
        escape_markdown(
            f"It passed at {bundle.rule}, on {bundle.checked}. It was compiled by IREE "
            f"{bundle.compiler}, and needs the runtime of the same release."
        ),
        *map(escape_markdown, bundle.limits),
        "## Run it",
        "In this folder, each of these makes one call on the sample. The second also checks that "
        "the answer is the one that passed.",
        code_block(
            "iree-run-module --flagfile=run.flags\n"
            "iree-run-module --flagfile=run.flags --flagfile=check.flags\n"
            "python example.py"
        ),
        "The sample's files are raw, little-endian and in C order. `bundle.json` says all of this "
        "for programs.",
    ]
    if bundle.stateful:
        parts.append("The module keeps state from call to call. The sample is its first call.")
    for function in bundle.functions:
        parts += [f"## Function {escape_markdown(function.name)}", _values_table(function)]
        parts.append("It takes its inputs in that order, which may not be the framework's.")
        if rules := _size_rules(function):
            parts.append(escape_markdown(f"It takes only sizes where {', and '.join(rules)}."))
    parts += ["## Flags", "For the compiler:", code_block("\n".join(bundle.compile_flags), "")]
    if bundle.run_flags:
        parts.append("For the runtime. A number of threads suits the machine that checked it:")
        parts.append(code_block("\n".join(bundle.run_flags), ""))
    return "\n\n".join(parts) + "\n"


def _values_table(function: Function) -> str:
    rows = [("", "name", "type")]
    for kind, values in (("input", function.inputs), ("output", function.outputs)):
        for number, each in enumerate(values):
            rows.append((f"{kind} {number}", each.name, tensors.describe(each.type, each.shape)))
    return table(rows, markdown=True)


def _size_rules(function: Function) -> list[str]:
    spans = (
        f"{name} is from {low} to {high}" if high else f"{name} is {low} or more"
        for name, (low, high) in function.ranges.items()
    )
    return [*spans, *function.conditions]
