"""Reduce each distinct failure behind the catalogue's marks. Needs lavapipe.

An error is taken from the smallest row that has it. Mismatches all read alike, so each is taken.
"""

import argparse
import contextlib
import math
import re
import statistics
import sys
from pathlib import Path

from benchmarks import CATALOGUE
from benchmarks.reducing import measure
from shark.catalog.read import amend_row, read_rows, select_rows
from shark.errors import SharkError
from shark.pipeline import compiled_module
from shark.pipeline.context import case_context
from shark.schema.case import Build, Case, cases_of
from shark.settings import Settings
from shark.text import scaled, table
from shark.toolchain.builds import build_named
from shark.verify.marks import applying_marks

DEVICES = ("cpu", "vulkan", "o3", "x86-64-v2", "x86-64-v3", "x86-64-v4", "arm64", "arm64-sve")


def distinct_cases():
    rows = sorted(read_rows(CATALOGUE), key=lambda row: row.param_count or math.inf)
    found = {}
    for case in cases_of(rows, [build_named(name, Settings()) for name in DEVICES]):
        for mark in applying_marks(case, software=case.kind == "vulkan"):
            errors = [x.failure.diagnostic for x in case.known_failures if not x.failure.outputs]
            if mark.stage == "compare" or errors:
                found.setdefault(errors[0] if errors else case.row.folder, case)
    # This row is mended: it now takes the preset for its static case alone.
    [resnet] = select_rows(rows, ["microsoft/resnet-50"])
    cells = {"flags": "nhcw-nhwc", "export": "None"}
    return [*found.values(), Case(amend_row(resnet, cells), "dynamic", Build())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose id holds one of these")
    parser.add_argument("-o", "--output", type=Path, default=Path("shark_reduced"))
    arguments = parser.parse_args()
    rows, reduced = [["Case", "Lines", "Size", "Search", "Whole command"]], []
    for case in distinct_cases():
        if arguments.names and not any(name in case.id for name in arguments.names):
            continue
        # As after a run: the entry is imported, and the whole model's compile is in the cache.
        with case_context(case, Settings()) as context, contextlib.suppress(SharkError):
            compiled_module(case, context)
        words = [case.row.folder, f"--models={CATALOGUE}", f"--device={case.device}"]
        words += ["--dynamic"] if case.shape == "dynamic" else []
        rings = {mark.ring for mark in applying_marks(case, software=True)}
        words += ["--extreme"] if rings == {"extreme"} else []
        words += [f"--{column}={text}" for column, text in case.row.typed_cells]
        found = measure(sys.executable, words, arguments.output / case.folder)
        print(found.output, file=sys.stderr, flush=True)
        if not found.mlir:
            rows.append([str(case), "not reduced", "", "", f"{found.seconds:.0f} s"])
            continue
        search = int(re.findall(r"trials in (\d+) s", found.output)[-1])
        reduced.append((found.lines, found.size, search, found.seconds))
        rows.append([str(case), *cells(*reduced[-1])])
    if reduced:
        columns = zip(*reduced, strict=True)
        rows.append([f"Median of {len(reduced)}", *cells(*map(statistics.median, columns))])
    print(table(rows, markdown=True))


def cells(lines, size, search, whole):
    return f"{lines:g}", scaled(size, "B"), f"{search:.0f} s", f"{whole:.0f} s"


if __name__ == "__main__":
    main()
