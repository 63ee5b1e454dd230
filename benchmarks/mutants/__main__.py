"""Plant wrong code in a list's entries, and count how much of it the suite turns red."""

import argparse
import dataclasses
import json
import sys

from benchmarks.mutants import tables
from benchmarks.mutants.campaign import Plan, run_campaign
from benchmarks.mutants.mutators import KINDS
from shark import settings as options
from shark.catalog.read import amend_row, read_rows, select_rows
from shark.errors import SharkError, Skip, UsageError
from shark.schema import values
from shark.schema.case import Case
from shark.schema.names import SHAPES
from shark.schema.row import COLUMNS, Row
from shark.toolchain.builds import builds_of

# The campaign of docs/figures.md. A count is for each case, and follows what a mutant costs there.
CAMPAIGN = (
    "conv-attention=45",
    "masked-encoder=60",
    "gated-cnn=38",
    "separable-cnn=24",
    "separable-cnn-int8=24",
    "sentence-transformers/all-MiniLM-L6-v2=2",
)
_SUITE_OPTIONS = ("models", "device", "local_tank_cache", "tank_url", "iree_dir", "stage_timeout")
_TOLERANCE = ("rtol", "atol", "has_tolerance", "min_snr", "min_cosine")
_COUNT = values.number(int, 0)


def _model(text):
    name, _, count = text.partition("=")
    return name, _COUNT(count) if count else None


def _cell(text):
    column, _, value = text.partition("=")
    if column not in COLUMNS or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=VALUE, such as atol=1e-3")
    return column, value


def _parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutants", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        type=_model,
        metavar="MODEL[=COUNT]",
        help="rows of the list (every row of --models, or else the campaign of docs/figures.md)",
    )
    add(
        "--count",
        type=_COUNT,
        default=100,
        help="mutants for each case of a model without a count (100)",
    )
    add("--tag", help="only the rows of --models that have this tag")
    add("--kind", action="append", choices=KINDS, help="only this kind of fault; may be repeated")
    add("--shape", action="append", choices=SHAPES, help="only the cases of this shape")
    add("--default_tolerance", action="store_true", help="as if no row had a tolerance of its own")
    add("--seed", type=int, default=0, help="chooses the mutants (0)")
    add(
        "--set",
        action="append",
        type=_cell,
        default=[],
        metavar="COLUMN=VALUE",
        help="another cell for every row, such as atol=1e-3; may be repeated",
    )
    add(
        "--bundle",
        type=values.number(int, 1),
        default=Plan.bundle,
        help=f"how many mutants are compiled as one module, at most ({Plan.bundle})",
    )
    add("--trials", type=argparse.FileType("w"), metavar="FILE", help="a JSON line for each trial")
    options.declare(add, _SUITE_OPTIONS)
    return parser


def _cases(arguments, settings):
    """Each case, with its number of mutants."""
    rows = read_rows(settings.models)
    everything = [(row.folder, None) for row in rows if arguments.tag in (None, *row.tags)]
    chosen = arguments.shark_models or arguments.tag
    names = arguments.names or (everything if chosen else map(_model, CAMPAIGN))
    if not everything:
        raise UsageError(f"no row has the tag {arguments.tag!r}")
    if len(settings.device) > 1:
        raise UsageError("--device names several devices; give one")
    return [
        (
            Case(_amended(row, arguments), shape, builds_of(settings)[0]),
            arguments.count if count is None else count,
        )
        for name, count in names
        for row in select_rows(rows, [name])
        for shape in arguments.shape or SHAPES
    ]


def _amended(row, arguments):
    if arguments.default_tolerance:
        row = dataclasses.replace(row, **{name: getattr(Row(), name) for name in _TOLERANCE})
    return amend_row(row, dict(arguments.set))


def _trials(case, settings, count, plan):
    try:
        yield from run_campaign(case, settings, count, plan)
    except Skip as why:
        print(f"{case} is left out: {why}", file=sys.stderr)


def main(words=None):
    arguments = _parser().parse_args(words)
    settings, trials = options.from_options(arguments), []
    plan = Plan(arguments.seed, tuple(dict.fromkeys(arguments.kind or KINDS)), arguments.bundle)
    for case, count in _cases(arguments, settings):
        for trial in _trials(case, settings, count, plan):
            trials.append(trial)
            kind = trial.mutation.kind
            print(f"{trial.verdict:10} {trial.entry}, {kind}: {trial.mutation}", file=sys.stderr)
            if arguments.trials:
                print(json.dumps(dataclasses.asdict(trial)), file=arguments.trials, flush=True)
    print(tables.report(trials))
    return 0 if tables.meets_target(trials) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SharkError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
