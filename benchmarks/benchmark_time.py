"""How long `--benchmark --onnx_bench` takes on three models, beside a release, and its intervals.

python -m benchmarks.benchmark_time prepare --work DIR    imports, compiles and converts, in each
python -m benchmarks.benchmark_time measure --work DIR    runs the two in turns

Each checkout has its own catalogue and its own cache.
"""

import argparse
import json
import statistics
from pathlib import Path

from benchmarks import CATALOGUE, checkouts, run_shark
from shark.text import milliseconds, table

THREE = ["sentence-transformers/all-MiniLM-L6-v2", "microsoft/resnet-50", "openai/whisper-tiny"]


def sides_of(options):
    """Each side's code and cache."""
    caches = {"now": options.cache} if options.cache else {}
    return {
        name: (code, caches.get(name, options.work / f"cache-{name}"))
        for name, code in checkouts(options.work, options.release).items()
    }


def run(options, code, cache, *more):
    """The seconds that the command takes, and its results."""
    chosen = " or ".join(f"{name}_torch_static_cpu" for name in options.models)
    words = ["test", "--device=cpu", "-k", chosen, *more, "--benchmark", "--onnx_bench"]
    words += [f"--models={code / CATALOGUE.name}", f"--local_tank_cache={cache}"]
    seconds = run_shark(code, *words, f"--results_dir={code.name}-results", cwd=options.work)
    lines = (options.work / f"{code.name}-results/results.jsonl").read_text().splitlines()
    return seconds, [json.loads(line) for line in lines]


def width(timing):
    return (timing["interval"][1] - timing["interval"][0]) / timing["median"]


def prepare(options):
    for name, side in sides_of(options).items():
        if options.only in (None, name):
            seconds, _ = run(options, *side, "--num_iterations=1", "--num_warmup_iterations=0")
            print(f"{name}: prepared in {seconds:.0f} s", flush=True)


def measure(options):
    sides = sides_of(options)
    seconds, timings = {name: [] for name in sides}, {name: {} for name in sides}
    for turn in range(options.rounds):
        for name in reversed(sides) if turn % 2 else sides:
            spent, results = run(options, *sides[name])
            assert all(x["compile"]["cached"] for x in results), "prepare it first"
            seconds[name].append(spent)
            stages = ", ".join(f"{x['seconds']['benchmark']:.1f}" for x in results)
            print(f"{name}: {spent:.1f} s, of which the benchmark stages took {stages}", flush=True)
            for result in results:
                for each in result["timings"]:
                    assert each["interval"], f"{result['model']}, {each['engine']}: {each['note']}"
                    timings[name].setdefault((result["model"], each["engine"]), []).append(each)
    rows = [["model", "engine", *(f"{name} {x}" for name in sides for x in ("ms", "width"))]]
    for key in timings["now"]:
        rows.append([*key, *(cell for side in timings.values() for cell in cells(side[key]))])
    print(table(rows))
    for name, side in timings.items():
        widths = [width(each) for repeats in side.values() for each in repeats]
        middle = statistics.median(seconds[name])
        print(f"{name}: {middle:.0f} s, median width {statistics.median(widths):.0%}")
    old, new = map(statistics.median, seconds.values())
    print(f"ratio: {new / old:.2f}")


def cells(repeats):
    median = statistics.median(each["median"] for each in repeats)
    return milliseconds(median), f"{statistics.median(map(width, repeats)):.0%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "measure"])
    parser.add_argument("--work", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--cache", type=lambda text: Path(text).absolute(), help="for now's side")
    parser.add_argument("--release", default="acbca88")
    parser.add_argument("--only", help="prepare one side: now, or the release")
    parser.add_argument("--models", nargs="+", default=THREE)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    {"prepare": prepare, "measure": measure}[options.step](options)
