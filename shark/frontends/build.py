"""From a loaded model to an entry's files and manifest, with the user's files that it is made from.

Their checksums tell when to make it again. A recipe may read anything, so no list of files can
vouch for it: see pipeline/obtain.py.
"""

import contextlib
import dataclasses
import os
import site
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shark.errors import StageError
from shark.frontends.data import row_files
from shark.frontends.examples import Examples
from shark.frontends.inputs import prepare, sequences
from shark.frontends.inputs.sequences import Calls
from shark.frontends.inputs.sets import SetWithOutputs
from shark.frontends.model import Exported, Model, load_models
from shark.frontends.protocol import Request, announce
from shark.frontends.saving import save_set, with_export_answers
from shark.frontends.worker import framework_failure
from shark.schema.entry import (
    FORMAT,
    RINGS,
    Absence,
    InputSet,
    Manifest,
    Program,
    Recipe,
)
from shark.schema.source import parse_source
from shark.system.files import sha256_of
from shark.system.log import Waypoint

_ONE_SIZE = "its inputs have one size; give a dimension two in `inputs`, as in batch=1/2"
# With the share of an import's time that usually comes before each.
_STEPS = {
    "load": Waypoint("loading the model", 1, 4, 0),
    "inputs": Waypoint("making inputs and goldens", 2, 4, 0.25),
    "static": Waypoint("exporting the static program", 3, 4, 0.35),
    "dynamic": Waypoint("exporting the dynamic program", 4, 4, 0.65),
}
_Chosen = dict[Model, dict[str, Calls]]  # for each function, by shape


class LocalFiles:
    """Made before a model is loaded, so that a file that changes meanwhile is noticed."""

    def __init__(self, request: Request) -> None:
        self._request, self._home = request, Path(request.home)
        self._source = parse_source(request.source, self._home)
        self._hub = Path(request.download).parent if request.download else None
        self._started = time.time_ns()
        time.sleep(0.01)  # a file's clock may be a tick behind
        self._before = {x: _stamp(x) for x in row_files(self._source, request.data, self._home)}

    def manifest(
        self, programs: dict[str, Program], named: Iterable[Path] = (), **facts: Any
    ) -> Manifest:
        """With all that it was made from. `named` are the files that the source or data led to."""
        request = self._request
        recipe = Recipe(
            source=request.source,
            inputs=request.inputs,
            revision=request.revision,
            depends=self._digests(named),
            data=request.data,
            dtype=request.dtype,
            export=request.export,
        )
        return Manifest(
            format=FORMAT,
            model=request.name,
            framework=request.framework,
            programs=programs,
            recipe=recipe,
            **facts,
        )

    def _digests(self, named: Iterable[Path]) -> dict[str, str]:
        # The hub's own files go by their commit.
        local = (x for x in named if not (self._hub and x.is_relative_to(self._hub)))
        digests = {}
        for path in sorted({*self._before, *(self._home / x for x in local), *self._code()}):
            name = os.path.relpath(path, self._home)
            if path.is_file():
                digests[name] = sha256_of(path)
            if self._has_changed(path):
                raise StageError(f"{name} changed while it was being imported: run again", "setup")
        return digests

    def _has_changed(self, path: Path) -> bool:
        if path in self._before:
            return self._before[path] != _stamp(path)
        return path.is_file() and path.stat().st_ctime_ns > self._started

    def _code(self) -> set[Path]:
        """A recipe's module, and those beside the list, for machines that cannot run it."""
        if self._source.scheme != "py":
            return set()
        installed = [
            sysconfig.get_path("stdlib"),
            *site.getsitepackages(),
            str(Path(__file__).parents[1]),
        ]
        names = (vars(module).get("__file__") for module in list(sys.modules.values()) if module)
        beside = {
            path
            for path in (Path(x) for x in names if x and x.startswith(str(self._home)))
            if path.is_relative_to(self._home)
            and not any(path.is_relative_to(x) for x in installed)
        }
        return {*beside, Path(str(sys.modules[self._source.recipe_module].__file__))}


def _stamp(path: Path) -> tuple[int, int, int] | None:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def build(request: Request, folder: Path) -> Manifest:
    announce(_STEPS["load"])
    files = LocalFiles(request)
    return write_entry(load_models(request), request, folder, files)


def write_entry(
    models: Sequence[Model], request: Request, folder: Path, files: LocalFiles | None = None
) -> Manifest:
    """`models` are the functions of one source. Most sources have one."""
    files = files or LocalFiles(request)
    announce(_STEPS["inputs"])
    chosen: _Chosen = {}
    batches = prepare.read_batches(models[0], request)
    for model, inputs_cell in prepare.apply_row(models, request, batches).items():
        with _naming(model):
            can_draw = model.examples_only or prepare.fit_spec(model, inputs_cell)
            chosen[model] = sequences.choose(model, can_draw, request.extreme)
            answered = (each for some in chosen[model].values() for each in some.sets)
            answered = (each for each in answered if each.ring != "extreme")
            model.correct_declarations([(x.inputs, x.outputs) for x in answered if x.outputs])
    first = next(iter(chosen))
    absent = {}
    saved: dict[SetWithOutputs, InputSet] = {}
    sample = [each for calls in chosen[first].values() for each in calls.sets]
    examples = batches and Examples(first, batches, sample, request.references)

    def program(shape: str) -> Program:
        made = _program(chosen, shape, request, folder, saved)
        return examples.add_to(made, shape, folder) if examples else made

    programs = {"static": program("static")}
    if not any("dynamic" in each for each in chosen.values()):
        absent["dynamic"] = Absence(first.no_dynamic or _ONE_SIZE)
    else:
        try:
            programs["dynamic"] = program("dynamic")
        except Exception as error:  # the static case stands without it
            failure = framework_failure(error)
            if failure.cause != "error":
                raise
            absent["dynamic"] = Absence(failure.diagnostic, failed=True)
    users_goldens = all(
        each.user_goldens for shapes in chosen.values() for each in shapes["static"].sets
    )
    has_edges = not all(model.examples_only for model in chosen)
    return files.manifest(
        programs,
        [file for model in models for file in model.files],
        absent=absent,
        goldens_by="user" if users_goldens else request.framework,
        param_count=first.param_count,
        quantised=first.quantised,
        classes=examples.classes if examples else (),
        rings=RINGS[: 3 if request.extreme else 2] if has_edges else RINGS[:1],
        warnings=tuple(dict.fromkeys(text for model in chosen for text in model.warnings)),
    )


@contextmanager
def _naming(model: Model) -> Iterator[None]:
    """Says which function a failure belongs to."""
    try:
        yield
    except Exception as error:
        if not model.function:
            raise
        failure = framework_failure(error)
        advice = ["to check one function alone, end the source with #NAME"]
        raise StageError(f"{model.function}: {failure}", failure.cause, advice=advice) from error


def _program(
    chosen: _Chosen,
    shape: str,
    request: Request,
    folder: Path,
    saved: dict[SetWithOutputs, InputSet],
) -> Program:
    """The sets that are `saved` for the other program keep their files."""
    announce(_STEPS[shape])
    models = [model for model in chosen if shape in chosen[model]]
    calls = [
        (model, each, number > 0)
        for model in models
        for number, each in enumerate(chosen[model][shape].sets)
    ]
    for position, (model, each, _) in enumerate(calls):
        if each not in saved:
            references = request.references and each.ring == "typical"
            saved[each] = save_set(model, each, references, folder / f"{shape}{position}")
    exported, sets = _export(models, shape, folder), []
    for position, (model, each, continues) in enumerate(calls):
        own = dataclasses.replace(saved[each], continues=continues)
        sets.append(with_export_answers(own, each, model, exported, folder / f"{shape}{position}"))
    program = exported.program(models[0].function or "main", sets)
    signatures = {model.function or "main": chosen[model][shape].signature for model in models}
    return dataclasses.replace(program, signatures=signatures)


def _export(models: Sequence[Model], shape: str, folder: Path) -> Exported:
    if not models[0].function:
        return models[0].export(shape, folder)
    from shark.frontends.weights import link

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        parts = {}
        for model in models:
            with _naming(model):
                parts[model.function] = model.export(shape, Path(tempfile.mkdtemp(dir=scratch)))
        return link(parts, shape, folder)
