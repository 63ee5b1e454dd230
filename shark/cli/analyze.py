"""shark analyze"""

import argparse
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shark.cli import arguments as shared
from shark.errors import MissingFramework, UsageError
from shark.schema.case import Case
from shark.schema.result import Gap
from shark.settings import Settings
from shark.system.files import decode, encode
from shark.text import milliseconds

FORMAT = 1
_OUTPUT = "shark_analysis"


def declare(commands: Any) -> None:
    names = (*shared.ENTRY_OPTIONS, *shared.MODULE_OPTIONS, "compile_only")
    shared.declare_model(parser := shared.command(commands, "analyze", analyze, names))
    text = "a Python file whose RULES add or replace the FLOP rules of operators"
    parser.add_argument("--rules", type=Path, metavar="FILE", help=text)
    text = "compare each layer's time with this engine, instead of with the roofline"
    parser.add_argument("--against", choices=("onnxruntime", "torch"), help=text)
    text = "save one line of the --against table, or one named layer, as a benchmark of its own"
    parser.add_argument("--extract", metavar="LINE", help=text)
    shared.declare_output(parser, _OUTPUT)


def analyze(arguments: argparse.Namespace) -> int:
    """Show where a model loses time, against the hardware's limits or another engine.

    It counts the model's FLOPs and bytes, and ranks its dispatches (IREE's kernels) by how far
    they fall short of the roofline. With --compile_only, it only counts. With --against, it ranks
    the layers by the time that IREE loses to that engine.

    Example:
      shark analyze model.onnx --against onnxruntime
    """
    from shark.bench import cost
    from shark.diagnose import analyze as analysis
    from shark.diagnose.outputs import analysis_folder
    from shark.diagnose.timing import why_untimed
    from shark.pipeline.context import command_context

    case, settings = shared.case_of(arguments)
    untimed = why_untimed(case.build, settings)
    rules, folder = cost.load_rules(arguments.rules), arguments.output / case.folder
    if arguments.against or arguments.extract:
        if settings.compile_only:
            raise UsageError("--against and --extract run the model, and --compile_only does not")
        if untimed:
            raise UsageError(f"--against and --extract time the model, and {untimed}")
        if arguments.against:
            _against(arguments.against, case, settings, folder)
        if arguments.extract:
            _extract(arguments.extract, case, settings, folder)
        return 0
    output = analysis_folder(folder, "analysis")
    with command_context(case, settings) as context:
        costs = analysis.count_costs(case, rules, context)
        print(f"{case}\n\n{analysis.costs_text(costs)}\n")
        output.clear()
        output.write("operators.csv", analysis.costs_csv(costs))
        data = {"format": FORMAT, "case": case.id, "total": cost.total_of(costs)}
        if untimed and not settings.compile_only:
            print(f"there is no roofline, since {untimed}\n")
        elif not untimed:
            peaks, points = analysis.roofline_of(case, rules, context)
            data |= {"peaks": peaks, "dispatches": points}
            print(analysis.losses_text(peaks, points), end="\n\n")
            analysis.draw_roofline(str(case), peaks, points, output.path("roofline.png"))
    output.write("analysis.json", encode(data))
    print(f"written: {folder}")
    return 0


@dataclass(frozen=True)
class _StoredGap:
    format: int
    case: str
    gap: Gap


def _against(engine: str, case: Case, settings: Settings, folder: Path) -> None:
    from shark.diagnose.outputs import analysis_folder
    from shark.pipeline import checked_module, commands
    from shark.pipeline.benchmark import layer_gap
    from shark.pipeline.context import command_context
    from shark.report.gap import draw_gap, gap_text

    output = analysis_folder(folder, "gap")
    with command_context(case, settings) as context:
        module = checked_module(case, context)
        try:
            with context.journal.stage("benchmark"):
                gap = layer_gap(engine, module, case, context)
        except MissingFramework as error:
            raise UsageError(f"--against {engine}: {error}") from error
    output.write("gap.json", encode(_StoredGap(FORMAT, case.id, gap)))
    draw_gap(str(case), gap, output.path("gap.png"))
    print(f"{case}\n\n{gap_text(gap)}\n\nwritten: {folder}")
    place = "" if folder.parent == Path(_OUTPUT) else f" -o {shlex.quote(str(folder.parent))}"
    command = commands.command_for("analyze", case, settings)
    print(f"a line as a benchmark of its own: {command}{place} --extract 1")


def _extract(line: str, case: Case, settings: Settings, folder: Path) -> None:
    from shark.diagnose.candidates import TrialRunner
    from shark.diagnose.extract import SCRIPT, extract
    from shark.pipeline import checked_module
    from shark.pipeline.context import command_context

    layers: tuple[str, ...] = (line,)
    if line.isdecimal():
        if not (path := folder / "gap.json").exists():
            raise UsageError(f"there is no table in {folder}; make one with --against")
        lines = decode(path.read_bytes(), _StoredGap, FORMAT, str(path)).gap.lines
        if not 1 <= int(line) <= len(lines):
            raise UsageError(f"--extract: the table has lines 1 to {len(lines)}")
        layers = lines[int(line) - 1].layers
    own = folder / re.sub(r"[^\w.-]+", "_", f"layer_{layers[0]}")[:200]
    with command_context(case, settings) as context:
        seconds = extract(TrialRunner(case, checked_module(case, context), context), layers, own)
    print(f"{', '.join(layers)}: {milliseconds(seconds)} ms alone\nrun it: {own / SCRIPT}")
