"""A gate's folder of results: each side's run, gate.json and summary.md. Merging its shards."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from shark.errors import SharkError, UsageError
from shark.report.gate import gate_markdown
from shark.runs import record
from shark.runs.gate.findings import nothing_checked
from shark.runs.merge import merge, missing_shards
from shark.runs.record import GATE
from shark.schema.gate import FORMAT, Gate
from shark.system.files import FormatError, decode, encode, write_atomically

SIDES = ("base", "new")


def clear(folder: Path) -> None:
    """What an earlier run or gate left must not pass for this one's."""
    for name in (GATE, record.SUMMARY, record.RUN, record.RESULTS, record.BENCH):
        (folder / name).unlink(missing_ok=True)


def write_gate(folder: Path, gate: Gate) -> None:
    write_atomically(folder / record.SUMMARY, gate_markdown(gate).encode())
    write_atomically(folder / GATE, encode(gate))


def is_gate(folder: Path) -> bool:
    return (folder / SIDES[0] / record.RUN).exists() and not (folder / record.RUN).exists()


def read_gate(folder: Path) -> Gate:
    try:
        return decode((folder / GATE).read_bytes(), Gate, FORMAT, str(folder / GATE))
    except (OSError, FormatError) as error:
        raise UsageError(f"{folder} does not hold a finished gate: {error}") from error


def merge_gates(folders: Sequence[Path], output: Path) -> Gate:
    gates = [read_gate(folder) for folder in folders]
    if len({(x.base.toolchain, x.new.toolchain, x.threshold) for x in gates}) > 1:
        raise SharkError("the gates are of different builds of IREE, or of different thresholds")
    if len({(x.base.name, x.new.name) for x in gates}) > 1:
        raise SharkError("the gates were given different sides")
    parts = {side: [record.read_run(folder / side) for folder in folders] for side in SIDES}
    if lost := missing_shards([run for run, _ in parts["new"]]):
        raise SharkError("; ".join(lost))
    sides = {side: merge(records) for side, records in parts.items()}
    cases = tuple(case for gate in gates for case in gate.cases)
    problems = [problem for gate in gates for problem in gate.problems]
    if collections.Counter(x.id for x in cases) != collections.Counter(sides["new"].run.selected):
        problems.append("the gate's cases are not those that were selected")
    merged = dataclasses.replace(
        gates[0],
        false_alarm=sum(gate.false_alarm for gate in gates),
        budget=sum(gate.budget for gate in gates),
        cases=cases,
        problems=tuple(dict.fromkeys([*problems, *nothing_checked(sides["new"].results)])),
    )
    with record.writing(output):
        clear(output)
        for side, whole in sides.items():
            record.write_merged(output / side, whole, [folder / side for folder in folders])
        write_gate(output, merged)
    return merged
