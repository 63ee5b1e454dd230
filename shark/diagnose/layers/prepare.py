"""`shark layers`, from a case to the layer that is at fault and its reproducer."""

import csv
import dataclasses
import shlex
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from shark import frontends
from shark.diagnose.layers import matching as layer_map
from shark.diagnose.layers import search as layer_search
from shark.diagnose.layers.probe import Prober
from shark.diagnose.layers.search import Reading
from shark.diagnose.layers.taps import Tapped
from shark.errors import StageError, UsageError
from shark.pipeline import run_case
from shark.pipeline.trial import Trial
from shark.schema import tensors
from shark.schema.case import Case, Row, Tolerance
from shark.schema.entry import FORMAT, InputSet, Manifest, Tensor
from shark.schema.result import CaseResult
from shark.store import manifests
from shark.toolchain import slicing

_MARGIN_DB = 6


def prepare(trial: Trial, channel_axis: int | None, scratch: Path) -> tuple[Prober, str]:
    """Run the case and its framework. Also returns how the case fails, if it does."""
    row, journal = trial.case.row, trial.journal
    if not row.source:
        raise UsageError(f"{row.name} has no source, so no framework can give its layers' values")
    frontends.require(row)
    call, fault = trial.compile(), ""
    try:
        trial.verify(call)
    except StageError as error:
        if journal.current != "compare":
            raise
        fault = str(error)
    number = next((each.input_set for each in trial.finish().accuracy if not each.passed), 0)
    chosen = call.program.sets[number]
    with journal.stage("import"):
        request = frontends.locate(row, scratch, journal, trial.entry.manifest.recipe.revision)
        arguments = (request, trial.case.shape, call.folder, chosen.inputs, scratch)
        tapped = frontends.call(
            "shark.diagnose.layers.taps:tap", Tapped, scratch, journal, *arguments
        )
        own = [tensors.load(scratch, each) for each in tapped.outputs]
        if not all(each.passed for each in trial.compare(own, number)):
            raise StageError("the source no longer gives the entry's goldens: shark build --force")
    given = InputSet(_within(call.folder, chosen.inputs), _within(call.folder, chosen.goldens))
    graph = slicing.read_graph(call.folder / call.program.mlir, call.program.function)
    taps = [(name, _within(scratch, arrays)) for name, arrays in tapped.layers]
    return Prober(
        call=call,
        flags=trial.options,
        given=given,
        graph=graph,
        layers=layer_map.match_layers(graph, call.program.dialect, taps, given.goldens),
        tolerance=row.tolerance,
        judged_outputs=row.judged_outputs,
        static=trial.case.shape == "static",
        channel_axis=channel_axis,
        scratch=scratch,
        journal=journal,
    ), fault


def _within(folder: Path, found: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(dataclasses.replace(each, file=str(folder / each.file)) for each in found)


def save_layer(trial: Trial, prober: Prober, culprit: Reading, folder: Path) -> CaseResult:
    """Write the layer as a tank and a list of one row, and check it as any other case."""
    case, cache = trial.case, trial.entries.cache
    tolerance = case.row.tolerance
    if culprit.alone and culprit.alone.passed:  # a small error, which later layers enlarge
        tolerance = Tolerance(
            tolerance.rtol, tolerance.atol, round(layer_search.snr(culprit.alone) + _MARGIN_DB)
        )
    own = trial.modules.flag_set(case)
    flags = trial.modules.own_flags(case)
    row = Row(
        "layer",
        case.row.framework,
        tolerance=tolerance,
        flags=flags,
        run_flags={case.kind: own.run_flags},
    )
    settings = dataclasses.replace(
        trial.settings,
        save_fails=True,
        repro_dir=folder,
        model_config_path=None,
        enable_conv_transform=False,
    )
    slot = cache.entry_slot("layers", case.row.folder)
    with ExitStack() as held, cache.scratch() as scratch:
        programs = {"static": prober.save_alone(culprit.layer, scratch)}
        with cache.filling(slot):
            entry = manifests.seal(
                cache, scratch, Manifest(FORMAT, row.name, row.framework, programs), slot, held
            )
        result = run_case(Case(row, "static", case.device), settings, entry=entry)
        if result.red:
            shutil.copytree(
                entry.path, folder / "tank" / row.folder, ignore=shutil.ignore_patterns(".*")
            )
            _write_list(folder / "layer.csv", row, case.kind)
    return result


def _write_list(path: Path, row: Row, device: str) -> None:
    cells = {"model_name": row.name, "framework": row.framework, **vars(row.tolerance)}
    cells["flags"] = shlex.join(row.flags)
    cells[f"run_flags_{device}"] = shlex.join(row.run_flags[device])
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([cells, cells.values()])
