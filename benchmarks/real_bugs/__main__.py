"""Confirm each bug with IREE's bare tools, then count those that `shark check` catches.

python -m benchmarks.real_bugs [--part open] [--suite CHECKOUT] [BUG ...]
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.real_bugs import bare, corpus
from benchmarks.real_bugs.corpus import PARTS, Entry
from benchmarks.real_bugs.measure import Checkout

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Finding:
    entry: Entry
    plain_miss: str | None  # why plain `shark check` missed the bug, if it did
    extreme_miss: str | None


def parse_arguments() -> tuple[argparse.Namespace, list[Entry]]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_bugs", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="BUG", help="only these bugs")
    parser.add_argument("--part", choices=PARTS, help="only this part; the other is not read")
    parser.add_argument("--suite", type=Path, default=ROOT, help="the checkout to measure")
    parser.add_argument("--confirm_only", action="store_true", help="do not run the suite")
    parser.add_argument("--jobs", type=int, default=1, help="how many bugs to check at once")
    parser.add_argument(
        "--work",
        type=Path,
        default=Path.home() / ".cache" / "shark_real_bugs",
        help="keeps IREE's releases, the models and the results (default: %(default)s)",
    )
    options = parser.parse_args()
    if not (options.suite / "shark" / "__main__.py").is_file():
        parser.error(f"--suite: {options.suite} is not a checkout of the suite")
    if options.jobs < 1:
        parser.error("--jobs: must be at least 1")
    parts = [options.part] if options.part else PARTS
    entries = [entry for part in parts for entry in corpus.load(part)]
    if unknown := set(options.names) - {entry.bug.name for entry in entries}:
        parser.error(f"no such bug: {', '.join(sorted(unknown))}")
    return options, [x for x in entries if x.bug.name in options.names or not options.names]


def model_folder(entry: Entry, work: Path) -> Path:
    return work / "models" / entry.part / f"{entry.bug.name}-{entry.digest}"


def confirm(entry: Entry, work: Path) -> bool:
    """Write the model, and see that the witness is wrong where it should be, and only there."""
    bug, folder = entry.bug, model_folder(entry, work)
    wanted = {bug.broken: "wrong", bug.fixed: "right"} if bug.fixed else {bug.broken: "wrong"}
    for release in wanted:
        bare.install(release, work / "releases" / release)
    if (folder / "confirmed").exists():
        return True
    folder.mkdir(parents=True, exist_ok=True)
    corpus.write_model(entry, folder)
    mlir, answer = bare.import_model(entry, folder)
    for release, expected in wanted.items():
        found = bare.verdict(entry, mlir, answer, work / "releases" / release)
        if found != expected:
            print(f"{bug.name}: IREE {release} should be {expected}, and is {found}", flush=True)
            return False
    (folder / "confirmed").touch()
    return True


def measure(entry: Entry, suite: Checkout, work: Path) -> Finding:
    bug, folder = entry.bug, model_folder(entry, work)
    plain_miss = extreme_miss = suite.miss(bug, folder, extreme=False)
    if plain_miss and suite.has_extreme:
        extreme_miss = suite.miss(bug, folder, extreme=True)
    word = "missed" if extreme_miss else "caught with --extreme" if plain_miss else "caught"
    print(f"{bug.name} ({bug.framework}, {bug.kind}, IREE {bug.broken}): {word}", flush=True)
    return Finding(entry, plain_miss, extreme_miss)


def share(misses: list[str | None]) -> str:
    caught = misses.count(None)
    return f"{caught} of {len(misses)} ({caught / len(misses):.0%})" if misses else "none"


def print_figures(findings: list[Finding]) -> None:
    groups = {part: [x for x in findings if x.entry.part == part] for part in PARTS}
    if all(groups.values()):
        groups["whole"] = findings
    print("\n| Part | Ordinary bugs, plain | All bugs, with --extreme |\n|---|---|---|")
    for title, group in groups.items():
        if group:
            plain = [x.plain_miss for x in group if x.entry.bug.kind == "ordinary"]
            print(f"| {title} | {share(plain)} | {share([x.extreme_miss for x in group])} |")
    print()
    for finding in findings:
        bug = finding.entry.bug
        if finding.plain_miss and bug.kind == "ordinary":
            print(f"plain run missed {bug.name}: {finding.plain_miss}")
        if finding.extreme_miss:
            print(f"--extreme missed {bug.name}: {finding.extreme_miss}")


def main() -> int:
    options, entries = parse_arguments()
    work = options.work.resolve()
    confirmed = [entry for entry in entries if confirm(entry, work)]
    print(f"{len(confirmed)} of {len(entries)} witnesses confirmed", flush=True)
    if len(confirmed) < len(entries):
        return 1
    if options.confirm_only:
        return 0
    suite = Checkout(options.suite.resolve(), work)
    if not suite.has_extreme:
        print("this checkout has no --extreme: its plain run stands for both")
    with ThreadPoolExecutor(options.jobs) as pool:
        print_figures(list(pool.map(lambda entry: measure(entry, suite, work), entries)))
    print(f"logs and results: {suite.folder}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
