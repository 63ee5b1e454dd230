"""Runs with an empty cache, each beside its peer.

python -m benchmarks.cold_run pr --work DIR          the `pr` rows, beside a commit's with -n2
python -m benchmarks.cold_run operators --work DIR   operator cases, beside IREE's bare tools

Download the pretrained rows first. `warm_run` can go on from the second one's DIR.
"""

import argparse
import collections
import contextlib
import shutil
from pathlib import Path

from benchmarks import checkouts, run_shark, warm_run
from shark.runs.record import read_run
from tests.operator_cases import bare_verdict


def pr(options):
    seconds = {}
    for name, code in checkouts(Path.cwd(), options.commit).items():
        shutil.rmtree(f"cache-{name}", ignore_errors=True)
        words = ["-m", "pr", "--device=cpu", f"--models={code}/all_models.csv"]
        words += [f"--local_tank_cache=cache-{name}", f"--results_dir=results-{name}"]
        seconds[name] = run_shark(code, "test", *words, *([] if name == "now" else ["-n2"]))
        results = read_run(Path(f"results-{name}")).results
        stages = sum((collections.Counter(x.seconds) for x in results), collections.Counter())
        spent = ", ".join(f"{stage} {total:.0f} s" for stage, total in stages.items())
        print(f"{name}: {len(results)} cases in {seconds[name]:.0f} s; in all, {spent}", flush=True)
    print(f"ratio: {seconds['now'] / seconds[options.commit]:.2f}")


def operators(options):
    models = warm_run.write_sample(options.count)
    shutil.rmtree("cache", ignore_errors=True)
    ours, results = warm_run.shark_test(models, "cache")
    bare = collections.Counter()
    for result in results:
        if "unsupported: " not in result.message:
            copy = shutil.copytree(result.model, f"bare/{result.model}", dirs_exist_ok=True)
            bare_verdict(Path(copy), 1e-3, 1e-7, bare)
    print(f"{len(results)} cases, of which {sum(not x.red for x in results)} pass: {ours:.0f} s")
    print(f"the bare tools: {bare.total():.0f} s, ratio {ours / bare.total():.2f}")
    print(", ".join(f"{tool} {seconds:.0f} s" for tool, seconds in bare.items()))


if __name__ == "__main__":
    parts = {each.__name__: each for each in (pr, operators)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--commit", default="940af79", help="the last with no fork server")
    parser.add_argument("--count", type=int, default=200, help="of operator cases")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(given.work):
        parts[given.part](given)
