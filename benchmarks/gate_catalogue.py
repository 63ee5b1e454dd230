"""How many of 20 catalogue cases the gate's timer decides in a minute, when every module differs.

The new side is this IREE with a flag that changes each module's bytes and none of its code, so the
right verdict is always that nothing is slower. Importing, compiling and checking are not timed.
"""

import argparse
import collections
import types
from pathlib import Path

from benchmarks import CATALOGUE, timed
from shark.bench.paired import Limits
from shark.catalog.read import read_rows
from shark.pipeline import checked_module
from shark.pipeline.context import case_context
from shark.report.comparison import paired_text
from shark.runs.speed import ModulePair, time_pairs
from shark.schema.case import Build, Case
from shark.settings import from_words
from shark.store.cache import Cache
from tests.builds import OTHER_BYTES, build

# The first 20 rows tagged `pr` whose static case passes, less TensorFlow's, which import slowly.
NAMES = """
sentence-transformers/all-MiniLM-L6-v2 Xenova/all-MiniLM-L6-v2 conv-attention masked-encoder
gated-cnn dilated-cnn masked-attention norm-and-route clip mixtral mamba diffusion-unet
graph-network crnn detector segmenter lstm-gru qdq-cnn state-space scanned-rnn
"""


def prepare(name, other_build, settings):
    [row] = [each for each in read_rows(CATALOGUE) if each.name == name]
    base, new = Case(row, "static", Build()), Case(row, "static", Build(iree=other_build))
    with case_context(base, settings) as context:
        old, now = checked_module(base, context), checked_module(new, context)
    assert old.sha256 != now.sha256, name
    return ModulePair(case=name, base=old, new=now, timeout=settings.stage_timeout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES.split())
    parser.add_argument("--work", type=Path, required=True, help="keeps the new side's compiler")
    parser.add_argument("--cache", type=Path, help="of entries and modules; by default, in --work")
    parser.add_argument("--prepare", action="store_true", help="import and compile, and stop")
    parser.add_argument("--threshold", type=float, default=5)
    parser.add_argument("--budget", type=float, default=60)
    options = parser.parse_args()
    work = options.work.absolute()
    words = [f"--local_tank_cache={options.cache or work / 'cache'}", "--cache_limit=30G"]
    settings = from_words([*words, f"--models={CATALOGUE}"])
    other_build = build(types.SimpleNamespace(root=work), "other bytes", flags=OTHER_BYTES)
    pairs = [prepare(name, other_build, settings) for name in options.names]
    if options.prepare:
        return
    limits = Limits(options.threshold / 100, options.budget)
    seconds, speeds = timed(time_pairs, pairs, limits, Cache(settings.cache_dir))
    for each in speeds:
        print(f"{each.latency.case}: {paired_text(each.latency)}")
    print(f"in {seconds:.1f} s: {dict(collections.Counter(x.latency.verdict for x in speeds))}")


if __name__ == "__main__":
    main()
