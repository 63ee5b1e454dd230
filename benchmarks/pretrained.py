"""Eight pretrained models on `fast`, beside ONNX Runtime and beside their rows in acbca88.

python -m benchmarks.pretrained prepare|measure [NAME…] --work DIR
"""

import dataclasses
import functools
import re
import subprocess

from benchmarks import CATALOGUE, speedups
from shark.catalog.read import read_rows, select_rows
from shark.pipeline import run_case
from shark.schema.case import Build, Case
from shark.toolchain.builds import with_flags

RELEASE = "acbca88"
EIGHT = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "microsoft/resnet-50",
    "distilbert/distilbert-base-uncased",
    "distilbert/distilgpt2",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
    "openai/whisper-tiny",
)
_TIMED = ("--benchmark", "--onnx_bench", "--engines=shark_iree_c,onnxruntime")


def earlier_rows(options):
    """The release's rows, by name, each at its static size alone."""
    options.work.mkdir(parents=True, exist_ok=True)
    listed = options.work / f"{RELEASE}.csv"
    show = ["git", "show", f"{RELEASE}:{CATALOGUE.name}"]
    listed.write_bytes(subprocess.check_output(show, cwd=CATALOGUE.parent))
    return {
        row.name: dataclasses.replace(
            row, name=f"{row.name}-{RELEASE}", inputs="batch=1 " + re.sub(r"/\S+", "", row.inputs)
        )
        for row in read_rows(listed)
        if row.name in EIGHT
    }


def passed(case, settings):
    result = run_case(case, settings)
    assert result.outcome == "passed", f"{case}: {result.message}"
    return result


def prepare(options, case):
    """The earlier row's export to ONNX is made by its first benchmark."""
    once = ("--num_iterations=1", "--num_warmup_iterations=0")
    words = (*_TIMED, *once) if RELEASE in case.row.name and case.flags else ()
    passed(case, speedups.settings_for(options, *words))
    return f"{case}: ready"


def measure(options, now, before, *bare):
    """ONNX Runtime is given the model as its authors wrote it."""
    result = passed(before, speedups.settings_for(options, *_TIMED))
    theirs, ours = result.timing("onnxruntime"), result.timing("shark_iree_c")
    gains = [speedups.times_as_fast(now, other, options) for other in (before, *bare)]
    was = theirs.median / ours.median
    print(f"{now}: ONNX Runtime {theirs.median * 1e3:.0f} ms, {was * gains[0]:.2f}", flush=True)
    return [was, was * gains[0], *gains]


if __name__ == "__main__":
    parser = speedups.parser_for(__doc__)
    parser.add_argument("--no_flags", action="store_true", help="time them with no flags too")
    options = parser.parse_args()
    earlier, models = earlier_rows(options), {}
    for row in speedups.chosen(select_rows(read_rows(CATALOGUE), EIGHT), options):
        before = Case(earlier[row.name], "static", Build())
        bare = [before.built_as(with_flags(Build(), "None"))] if options.no_flags else []
        models[row.name] = [Case(row, "static", Build()), before, *bare]
    if options.step == "prepare":
        cases = [case for each in models.values() for case in each]
        speedups.on_every_core(functools.partial(prepare, options), cases)
    else:
        header = [f"{RELEASE}, of ONNX Runtime's speed", "Now", f"Times as fast as {RELEASE}"]
        header += ["As no flags"] if options.no_flags else []
        speedups.print_ratios(header, {x: measure(options, *each) for x, each in models.items()})
