"""The figures of a hunt's folder, and whether its causes show without the suite.

python -m benchmarks.hunt DIR [--bare]

With --bare, each cause but the missing lowerings is exported by IREE's or JAX's own exporter, and
given to iree-compile and iree-run-module. The suite only chooses the input. A torch program that
does not show its cause is tried again after torch's own default decompositions.
"""

import argparse
import collections
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.real_bugs.bare import CPU_FLAGS
from shark.catalog.read import read_rows
from shark.hunt.findings import read_hunt
from shark.pipeline import attempt_case
from shark.pipeline.context import case_context
from shark.schema import tensors
from shark.schema.case import Build, Case
from shark.schema.hunt import KINDS, LIST
from shark.schema.inputs import RUNTIME_TYPES
from shark.settings import Settings
from shark.toolchain.tools import Tools
from shark.verify.failures import overwrites
from shark.verify.marks import is_skipped

DEADLINE = 20


def print_figures(hunt):
    last = hunt.last
    print(f"{last.programs} programs in {last.seconds:.0f} s; {last.judged} got a verdict")
    causes = [each for each in hunt.causes.values() if each.state == "open"]
    for kind in KINDS:
        some = [each for each in causes if each.kind == kind]
        frameworks = collections.Counter(each.chain.framework for each in some)
        reduced, joined = (
            sum(bool(x.report) for x in some),
            sum(bool(x.chain.steps[1:]) for x in some),
        )
        print(f"{kind}: {len(some)} {dict(frameworks)}; {reduced} reduced, {joined} need a join")
    for framework, table in hunt.operators.items():
        tried = {name: each for name, each in table.items() if each.verdicts or each.no_verdict}
        without = [each.no_verdict for each in tried.values() if not each.verdicts]
        print(f"{framework}: {len(tried) - len(without)} of {len(tried)} operators got a verdict")
        reasons = collections.Counter(max(each, key=each.get)[:70] for each in without)
        print(*(f"  {count} {reason}" for reason, count in reasons.most_common()), sep="\n")


def failing_inputs(case):
    """Those of the first set that fails, or else of the first set."""
    with case_context(case, Settings(extreme=True, stage_timeout=3 * DEADLINE)) as context:
        attempt = attempt_case(case, None, context)
        sets = attempt.program.sets
        failed = (sets[number] for number in getattr(attempt.error, "numbers", ()))
        each = next((x for x in failed if x.ring == attempt.error.ring), sets[0])
        return [np.array(tensors.load(attempt.entry.path, x)) for x in each.inputs]


def exported(chain, recipe, inputs, scratch, decomposed):
    """The MLIR, and the framework's answer to the inputs."""
    model, example = runpy.run_path(str(recipe))["model"]()
    free = [[size in chain.free_sizes for size in each.shape] for each in chain.inputs]
    if chain.framework == "onnx":
        import onnxruntime

        (path := scratch / "model.onnx").write_bytes(model.SerializeToString())
        feed = {each.name: array for each, array in zip(chain.inputs, inputs, strict=True)}
        importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx", path]
        mlir = subprocess.run(importer, capture_output=True, text=True, check=True).stdout
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return mlir, onnxruntime.InferenceSession(path, options).run(None, feed)
    if chain.framework == "jax":
        import jax

        names = (
            ",".join(f"n{x}" if x in chain.free_sizes else "_" for x in y.shape) for y in example
        )
        kinds = jax.export.symbolic_args_specs(example, list(names))
        answer = [np.asarray(each) for each in jax.tree.leaves(model(*inputs))]
        return jax.export.export(jax.jit(model))(*kinds).mlir_module(), answer
    import torch
    from iree.turbine import aot

    from shark.frontends.torch.eager import to_numpy, to_torch

    class Module(torch.nn.Module):
        def forward(self, *given):
            return model(*given)

    axes = tuple({n: torch.export.Dim.AUTO for n, x in enumerate(each) if x} for each in free)
    program = torch.export.export(Module(), tuple(example), dynamic_shapes=(axes,))
    if decomposed:
        program = program.run_decompositions()
    answer = torch.utils._pytree.tree_leaves(model(*map(to_torch, inputs)))
    return aot.export(program).mlir_module.get_asm(), list(map(to_numpy, answer))


def bare_verdict(mlir, inputs, answer, tolerance, scratch):
    def failure(tool, *words):
        argv = [Tools().path(tool), *words]
        try:
            status = subprocess.run(
                argv, cwd=scratch, capture_output=True, timeout=DEADLINE
            ).returncode
        except subprocess.TimeoutExpired:
            return "hang"
        return "crash" if status < 0 else "error" if status else ""

    (scratch / "model.mlir").write_text(mlir)
    flags = list(CPU_FLAGS)
    if any(each.dtype in (np.float64, np.complex128) for each in (*inputs, *answer)):
        flags.append("--iree-input-demote-f64-to-f32=false")
    words = ["--module=model.vmfb", "--device=local-task", "--function=main"]
    for number, array in enumerate(inputs):
        (scratch / f"in{number}.bin").write_bytes(array.tobytes())
        kind = "x".join([*map(str, array.shape), RUNTIME_TYPES[tensors.type_of(array)]])
        words.append(f"--input={kind}=@in{number}.bin")
    words += [f"--output=@out{number}.bin" for number in range(len(answer))]
    failed = failure("iree-compile", "model.mlir", *flags, "-o", "model.vmfb")
    if failed := failed or failure("iree-run-module", *words):
        return failed
    for number, golden in enumerate(answer):
        data = (scratch / f"out{number}.bin").read_bytes()
        if len(data) != golden.nbytes:
            return "wrong answer"
        pair = (tensors.widened(x) for x in (np.frombuffer(data, golden.dtype), golden.ravel()))
        allowed = 0 if golden.dtype.kind in "iub" else tolerance
        if not np.allclose(*pair, allowed, allowed, equal_nan=True):
            return "wrong answer"
    return "right"


def verdict_of(cause, row, inputs, decomposed):
    recipe = row.home / "programs" / f"{row.name}.py"
    with tempfile.TemporaryDirectory() as scratch:
        try:
            mlir, answer = exported(cause.chain, recipe, inputs, Path(scratch), decomposed)
        except Exception as error:
            return f"not exported: {type(error).__name__}"
        verdict = bare_verdict(mlir, inputs, answer, row.rtol, Path(scratch))
    return "confirmed" if verdict.split()[0] == cause.kind.split()[0] else verdict


def confirm(hunt, folder):
    counts = collections.Counter()
    for row in read_rows(folder / LIST):
        cause = hunt.causes[row.name]
        # One call of iree-run-module cannot show that an input was changed.
        if cause.kind == "missing lowering" or cause.state != "open" or overwrites(cause.failure):
            continue
        if is_skipped(case := Case(row, cause.chain.shape, Build())):
            continue
        inputs = failing_inputs(case)
        verdict = verdict_of(cause, row, inputs, decomposed=False)
        if verdict != "confirmed" and row.framework == "torch":
            verdict += f"; decomposed, {verdict_of(cause, row, inputs, decomposed=True)}"
        counts[cause.kind, verdict] += 1
        if verdict != "confirmed":
            print(f"{row.name}: {verdict}", flush=True)
    print(*(f"{kind}, {verdict}: {n}" for (kind, verdict), n in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bare", action="store_true")
    arguments = parser.parse_args()
    print_figures(found := read_hunt(arguments.folder))
    if arguments.bare:
        confirm(found, arguments.folder.absolute())
