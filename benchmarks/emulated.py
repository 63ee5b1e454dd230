"""Under QEMU: the suite beside the bare tools, on the same modules and input sets.

    python -m benchmarks.emulated [ROW ...]

The bare side compiles each module and makes one process for each input set, as a script would. The
sides take turns. Entries are imported before anything is timed, since the bare side has no import.
"""

import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import CATALOGUE
from shark.catalog.read import read_rows, select_rows
from shark.pipeline import compiled_module
from shark.pipeline.context import case_context
from shark.schema.case import Case
from shark.settings import Settings
from shark.toolchain import compiler, driver, runner
from shark.toolchain.builds import build_named

DEVICE, ROUNDS = "arm64", 3


def modules_of(rows, settings):
    for row in rows:
        case = Case(row, "static", build_named(DEVICE, settings))
        with case_context(case, settings) as context:
            yield compiled_module(case, context)


def compile_bare(module, scratch):
    tool = module.tools.path(compiler.TOOL)
    run(compiler.compile_command(tool, module.mlir, module.compile_flags, scratch / "m.vmfb"))


def tool_of(module):
    return [*module.runner.prefix, str(module.runner.path(module.tools, runner.TOOL))]


def run_each(module, scratch):
    for each in module.program.sets:
        call = module.call(each, scratch)
        run([*module.binary.command(tool_of(module), call), *outputs(call, scratch)])


def in_one_process(module, scratch):
    """The least that the bare tools can take: a driver that is built already makes every call."""
    calls = [module.call(each, scratch) for each in module.program.sets]
    written = driver.write(module.path, calls, watch=False)
    command = module.binary.command(
        tool_of(module), written.call, driver.build(written, module.binary)
    )
    return [*command, *outputs(written.call, scratch)]


def outputs(call, scratch):
    return [f"--output=@{scratch}/{n}.bin" for n in range(len(call.output_types))]


def run(argv):
    subprocess.run(argv, check=True, capture_output=True)


def measure(work):
    """Its seconds on the clock, and those of its processes on the processor."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    processor = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.perf_counter() - start, processor


def main(names, scratch):
    rows = read_rows(CATALOGUE)
    rows = select_rows(rows, names) if names else [row for row in rows if "small" in row.tags]
    settings = Settings(models=CATALOGUE, local_tank_cache=scratch / "cache")
    modules = list(modules_of(rows, settings))
    drivers = [in_one_process(module, scratch) for module in modules]
    chosen = " or ".join(f"{row.name.rpartition('/')[2]}_{row.framework}_static" for row in rows)
    options = [f"--models={CATALOGUE}", f"--local_tank_cache={settings.cache_dir}", "-k", chosen]
    options += [f"--device={DEVICE}", f"--results_dir={scratch}/results"]

    def suite():
        run([sys.executable, "-m", "shark", "test", *options])

    def cold_suite():
        shutil.rmtree(settings.cache_dir / "modules")
        suite()

    sides = {
        "bare, compile": lambda: [compile_bare(module, scratch) for module in modules],
        "bare, a process for each set": lambda: [run_each(module, scratch) for module in modules],
        "bare, one process": lambda: [run(command) for command in drivers],
        "suite, cached modules": suite,
        "suite, compiling": cold_suite,
    }
    rounds = []
    for _ in range(ROUNDS):
        rounds.append([measure(work) for work in sides.values()])
        drivers = [in_one_process(module, scratch) for module in modules]
    print(f"{len(modules)} cases, {sum(len(x.program.sets) for x in modules)} input sets")
    for index, kind in enumerate(("clock", "processor")):
        medians = [statistics.median(x[index] for x in side) for side in zip(*rounds, strict=True)]
        build, each, one, warm, cold = medians
        print(
            f"{kind}: " + "; ".join(f"{x} {y:.1f} s" for x, y in zip(sides, medians, strict=True))
        )
        for name, bare in (("a process for each set", each), ("one process", one)):
            print(f"  against {name}: {cold / (build + bare):.2f}x, cached {warm / bare:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:], Path(folder))
