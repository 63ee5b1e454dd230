"""`fast`, as flags and as export choice, beside no flags and beside the winner of `shark tune`.

python -m benchmarks.unseen prepare|measure [NAME…] --work DIR
"""

import contextlib
import dataclasses
import functools
from pathlib import Path

from benchmarks import speedups
from shark.catalog.read import read_rows
from shark.diagnose import tune
from shark.errors import StageError
from shark.pipeline import compiled_module, run_case
from shark.pipeline.compile import fast_flags, operations_of
from shark.pipeline.context import command_context
from shark.schema.case import Build, Case
from shark.schema.names import SHAPES
from shark.schema.result import Profile
from shark.text import first_line
from shark.toolchain import fast
from shark.toolchain.builds import flags_text

LIST = Path(__file__).with_name("models.csv")


def on_fast(row, shape="static"):
    if row.framework == "torch":  # under another name, so that the cache keeps both entries
        row = dataclasses.replace(row, name=f"{row.name}-fast", export="fast")
    return Case(row, shape, Build(flags=("fast",), run_flags=()))


def prepare(options, row):
    settings, lines = speedups.settings_for(options), []
    for case in (Case(row, "static", Build()), *(on_fast(row, shape) for shape in SHAPES)):
        result = run_case(case, settings)
        problem = first_line(result.message) if result.red else ""
        lines.append(f"{case} on {flags_text(case.build)}: {result.outcome} {problem}")
    if options.search_budget:
        compile_first_moves(on_fast(row), settings)
    return "\n".join(lines)


def compile_first_moves(case, settings):
    """The search then finds these in the cache, and so has more of its budget left."""
    with command_context(case, settings) as context:
        module = compiled_module(case, context)
        start = tune.spelled_out(
            case.build, fast_flags(module.entry, module.program, case, context)
        )
        operations = operations_of(module.entry, module.program, context)
        convolutions = bool(fast.matching(fast.CONVOLUTION, operations))
    for move in tune.moves(start, convolutions, Profile("profile", 1, ()), 2):
        candidate = case.built_as(tune.step(start, move))
        with command_context(candidate, settings) as context, contextlib.suppress(StageError):
            context.journal.timeout = 30
            compiled_module(candidate, context)


def measure(options, row):
    case, gain = on_fast(row), 1.0
    ratios = [speedups.times_as_fast(case, Case(row, "static", Build()), options)]
    if options.search_budget:
        best = tune.search_flags(case, speedups.settings_for(options), options.search_budget).build
        if best != case.build:
            gain = speedups.times_as_fast(case.built_as(best), case, options)
        print(f"{row.name}: {gain:.2f} with {flags_text(best)}", flush=True)
        ratios.append(max(gain, 1.0))  # tune keeps no winner that a fresh run does not confirm
    return ratios


if __name__ == "__main__":
    parser = speedups.parser_for(__doc__)
    parser.add_argument("--search_budget", type=float, default=300, help="0 leaves tune out")
    parser.set_defaults(budget=4)
    options = parser.parse_args()
    rows = speedups.chosen(read_rows(LIST), options)
    if options.step == "prepare":
        speedups.on_every_core(functools.partial(prepare, options), rows)
    else:
        header = ["Times as fast as no flags"]
        header += ["tune's winner, times as fast again"] if options.search_budget else []
        settings = speedups.settings_for(options)
        rows = [row for row in rows if not run_case(Case(row, "static", Build()), settings).red]
        print(f"{len(rows)} models pass with no flags, and so can be timed", flush=True)
        speedups.print_ratios(header, {row.name: measure(options, row) for row in rows})
