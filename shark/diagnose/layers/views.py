"""Views of `shark layers`: a verdict, a table, CSV and a plot."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

from shark.diagnose.layers import Finding, Reading
from shark.diagnose.reference import is_poor, snr
from shark.schema.case import Case
from shark.schema.result import Accuracy
from shark.schema.tensors import describe
from shark.system.files import encode
from shark.text import csv_bytes, table

FORMAT = 1
_EXPLAINED = "~"
_EXACT_DB = 160  # where the plot draws a layer that has no error


def layers_text(finding: Finding, context: int | None) -> str:
    """With `context`, only so many layers on each side of the first that is poor."""
    readings, centre = finding.readings, finding.culprit or finding.first_poor
    if context is not None and len(readings) > 2 * context + 1:
        at = readings.index(centre) if centre else len(readings) - context - 1
        readings = readings[max(at - context, 0) : at + context + 1]
    lines = [_cells(each, finding) for each in readings]
    columns = ["", "layer", "output", "SNR dB", "alone", "cosine", "largest error", "range"]
    if any(each.accuracy.framework_max_error is not None for each in readings):
        columns.insert(columns.index("cosine"), "framework")
    rows = [[cells[name] for name in columns] for cells in lines]
    text = f"{len(rows)} of {len(finding.readings)} layers\n{table([columns, *rows])}"
    if any(cells[""] == _EXPLAINED for cells in lines):
        text += f"\n{_EXPLAINED} on this input, rounding or ties move the right value as far"
    return text


def _cells(reading: Reading, finding: Finding) -> dict[str, str]:
    accuracy = reading.accuracy
    is_explained = accuracy.passed_by and is_poor(dataclasses.replace(accuracy, passed_by=""))
    return {
        "": ">" if reading is finding.culprit else _EXPLAINED if is_explained else "",
        "layer": reading.layer[-60:],
        "output": describe(accuracy.type, accuracy.shape),
        "SNR dB": _decibels(accuracy),
        "alone": _decibels(reading.alone) if reading.alone else "",
        "framework": _frameworks(accuracy),
        "cosine": "-" if accuracy.cosine is None else f"{accuracy.cosine:.6f}",
        "largest error": "-" if accuracy.max_error is None else f"{accuracy.max_error:.2g}",
        "range": f"{reading.low:.3g} to {reading.high:.3g}",
    }


def _frameworks(accuracy: Accuracy) -> str:
    return "exact" if accuracy.framework_snr_db is None else f"{accuracy.framework_snr_db:.1f}"


def conclusion(finding: Finding, fails: bool) -> str:
    first, culprit = finding.first_poor, finding.culprit
    lines = []
    if first and first is not culprit and finding.rounds:
        count = f"{first.steps_off} of {math.prod(first.accuracy.shape)}"
        lines.append(f"in {first.layer}, values round the other way: {count}, by one step")
    elif first and first is not culprit:
        how = first.note
        if first.alone:
            how = f"and {_decibels(first.alone)} alone, so it inherits that"
        lines.append(f"first poor layer: {first.layer}, SNR {_decibels(first.accuracy)} dB {how}")
    if not culprit:
        why = ": the error builds up over many" if fails else ""
        if fails and finding.rounds:
            why = ": the tolerance leaves no room for that rounding, which an atol of auto does"
        lines.append(f"no layer is at fault{why}")
        return "\n".join(lines)
    figures = f"SNR {_decibels(culprit.accuracy)} dB in the model"
    figures += f", {_decibels(culprit.alone)} alone" if culprit.alone else f"; {culprit.note}"
    if culprit.accuracy.framework_max_error is not None:
        figures += f"; the framework has {_frameworks(culprit.accuracy)}"
    lines.append(f"at fault: {culprit.layer} ({figures})")
    if finding.needs_context:
        lines.append("it does not fail by itself: the fault needs its neighbours, as in a fusion")
    return "\n".join(lines)


def write_files(case: Case, finding: Finding, channels: bool, folder: Path) -> None:
    readings = finding.readings
    (folder / "layers.csv").write_bytes(_layers_csv(readings))
    if channels:
        rows = ([x.layer, *each] for x in readings for each in enumerate(x.channel_snr))
        (folder / "channels.csv").write_bytes(csv_bytes([["layer", "channel", "snr_db"], *rows]))
    _draw(str(case), finding, folder / "layers.png")
    data = {
        "format": FORMAT,
        "case": case.id,
        "culprit": finding.culprit and finding.culprit.layer,
        "snr_db": [(x.layer, _plotted(x.accuracy)) for x in readings],
    }
    (folder / "layers.json").write_bytes(encode(data))


def _layers_csv(readings: Sequence[Reading]) -> bytes:
    header = ["layer", "type", "shape", "snr_db", "snr_db_alone"]
    header += ["cosine", "max_error", "min", "max"]
    rows = []
    for each in readings:
        found, shape = each.accuracy, "x".join(map(str, each.accuracy.shape))
        errors = [snr(found), each.alone and snr(each.alone), found.cosine, found.max_error]
        rows.append([each.layer, found.type, shape, *errors, each.low, each.high])
    return csv_bytes([header, *rows])


def _plotted(accuracy: Accuracy) -> float:
    return max(min(snr(accuracy), _EXACT_DB), -20)


def _draw(title: str, finding: Finding, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), dpi=110, layout="constrained")
    axes, readings = figure.subplots(), finding.readings
    axes.plot([_plotted(x.accuracy) for x in readings], ".-", linewidth=0.8, label="in the model")
    if alone := [(n, _plotted(x.alone)) for n, x in enumerate(readings) if x.alone]:
        axes.plot(*zip(*alone, strict=True), "D", label="alone, on its right inputs")
    if finding.culprit:
        name = finding.culprit.layer[-70:].replace("$", r"\$")
        place = readings.index(finding.culprit)
        axes.axvline(place, color="C3", alpha=0.5, label=f"at fault: {name}")
    axes.set(xlabel="layer, in execution order", ylabel=f"SNR in dB (no error: {_EXACT_DB})")
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.25)
    axes.legend(fontsize=8)
    figure.savefig(path)


def _decibels(accuracy: Accuracy) -> str:
    return "exact" if snr(accuracy) == math.inf else f"{snr(accuracy):.1f}"
