"""shark analyze"""

import argparse
import sys
from pathlib import Path
from typing import Any

from shark.cli import arguments as shared

FORMAT = 1


def declare(commands: Any) -> None:
    names = (*shared.ENTRY_OPTIONS, *shared.MODULE_OPTIONS, "compile_only")
    shared.declare_model(parser := shared.command(commands, "analyze", analyze, names))
    text = "a Python file whose RULES add or replace the FLOP rules of operators"
    parser.add_argument("--rules", type=Path, metavar="FILE", help=text)
    shared.declare_output(parser, "shark_analysis")


def analyze(arguments: argparse.Namespace) -> int:
    """Count a model's FLOPs and bytes, and rank its dispatches by time lost against the roofline.

    With --compile_only, it only counts.
    """
    from shark.bench import cost
    from shark.diagnose.analyze import views
    from shark.diagnose.analyze.costs import count_costs, roofline_of
    from shark.pipeline.context import command_context
    from shark.system.files import encode

    case, settings = shared.case_of(arguments)
    rules, folder = cost.load_rules(arguments.rules), arguments.output / case.folder
    with command_context(case, settings, sys.stderr) as context:
        costs = count_costs(case, rules, context)
        print(f"{case}\n\n{views.costs_text(costs)}\n")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "roofline.png").unlink(missing_ok=True)
        (folder / "operators.csv").write_bytes(views.costs_csv(costs))
        data = {"format": FORMAT, "case": case.id, "total": cost.total_of(costs)}
        if not settings.compile_only:
            measured = roofline_of(case, rules, context)
            data |= {"peaks": measured.peaks, "dispatches": measured.points}
            print(views.losses_text(measured.peaks, measured.points), end="\n\n")
            views.draw_roofline(str(case), measured.peaks, measured.points, folder / "roofline.png")
    (folder / "analysis.json").write_bytes(encode(data))
    print(f"written: {folder}")
    return 0
