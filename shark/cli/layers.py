"""shark layers"""

import argparse
from typing import Any

from shark.cli import arguments as shared
from shark.schema.source import parse_source
from shark.schema.values import number

_CONTEXT = 5


def declare(commands: Any) -> None:
    names = (*shared.ENTRY_OPTIONS, *shared.MODULE_OPTIONS)
    shared.declare_case(parser := shared.command(commands, "layers", layers, names))
    text = (
        "suspect a layer whose signal-to-noise ratio is below this (default: 80 for f32 and 40 "
        "for f16; for integers, or with atol=auto, the row's tolerance decides)"
    )
    parser.add_argument("--threshold", type=number(float, 1), metavar="DB", help=text)
    text = (
        "where the right values come from: the word framework, a device, a release, a build "
        "folder, or flags as in --against=data-tiling (default: the framework; for MLIR, cpu "
        "with no tuning flags)"
    )
    parser.add_argument("--against", metavar="SIDE", help=text)
    text = "also write each channel's signal-to-noise ratio, along this axis (default: 1)"
    parser.add_argument("--channels", type=int, nargs="?", const=1, metavar="AXIS", help=text)
    parser.add_argument("--all", action="store_true", help="print every layer")
    shared.declare_output(parser, "shark_analysis")


def layers(arguments: argparse.Namespace) -> int:
    """Find the first layer whose output differs from the framework's.

    Exits with 1 if the case fails or a layer is at fault.

    Example:
      shark layers model.onnx --dynamic
    """
    from shark.diagnose.candidates import TrialRunner
    from shark.diagnose.layers import Prober, prepare, save_layer, search_layers, views
    from shark.diagnose.outputs import analysis_folder
    from shark.diagnose.reference import FRAMEWORK, check_against
    from shark.pipeline import compiled_module
    from shark.pipeline.context import command_context
    from shark.system import machine_lock

    case, settings = shared.case_of(arguments)
    source = parse_source(case.row.source, case.row.home)
    generates = source.task == "generate"  # which is refused at once
    check_against(case, FRAMEWORK if generates else arguments.against, settings)
    output = analysis_folder((arguments.output / case.folder).absolute(), "layers")
    with command_context(case, settings) as context:
        trials = TrialRunner(case, compiled_module(case, context), context)
        staged, saved = trials.folder(), ""
        with machine_lock.shared():
            whole, fault = prepare(trials, arguments.against)
            print(f"{case} fails: {fault}\n" if fault else f"{case} passes\n", flush=True)
            prober = Prober(trials, whole, arguments.channels)
            found = search_layers(prober, bool(fault), arguments.threshold)
            print(views.layers_text(found, None if arguments.all else _CONTEXT), end="\n\n")
            print(views.conclusion(found, bool(fault)))
            if found.culprit and not found.needs_context:
                saved = save_layer(prober, found.culprit, staged)
        views.write_files(case, found, arguments.channels is not None, staged)
        output.replace_with(staged)
    if saved:
        print(f"its reproducer: {output.root / saved}")
    print(f"written: {output.root}")
    return int(bool(fault or found.culprit))
