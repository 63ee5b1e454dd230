"""From a loaded model to an entry's files and manifest."""

import dataclasses
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path

from shark.frontends import reference, seeding, specs
from shark.frontends.model import Example, Model, Outputs, load_model
from shark.frontends.protocol import Request, recipe_of
from shark.frontends.worker import framework_failure
from shark.schema import tensors
from shark.schema.entry import FORMAT, Absence, InputSet, Manifest, Program
from shark.schema.inputs import parse_inputs
from shark.schema.source import parse_source
from shark.system.files import sha256_of


def build(request: Request, folder: Path) -> Manifest:
    files_read = _watch_files(request)
    manifest = write_entry(load_model(request), request, folder)
    depends = {name: sha256_of(Path(request.home, name)) for name in files_read()}
    recipe = dataclasses.replace(manifest.recipe, depends=depends)
    return dataclasses.replace(manifest, recipe=recipe)


def write_entry(model: Model, request: Request, folder: Path) -> Manifest:
    model.prepare(specs.complete(model.spec, parse_inputs(request.inputs)))
    given_only = model.examples_only and not request.inputs
    static, dynamic = _given_sets(model) if given_only else _seeded_sets(model)
    programs = {"static": _program(model, "static", static, folder)}
    absent = {}
    if model.no_dynamic or not dynamic:
        fixed = "its inputs have one size; give a dimension two in `inputs`, as in batch=1/2"
        absent["dynamic"] = Absence(model.no_dynamic or fixed)
    else:
        try:
            programs["dynamic"] = _program(model, "dynamic", dynamic, folder)
        except Exception as error:  # the static case stands without it
            failure = framework_failure(error)
            if failure.cause != "error":
                raise
            absent["dynamic"] = Absence(failure.diagnostic, failed=True)
    users_goldens = given_only and all(example.outputs for example in model.examples)
    return Manifest(
        FORMAT,
        request.name,
        request.framework,
        programs,
        absent,
        recipe_of(request),
        goldens_by="user" if users_goldens else request.framework,
        param_count=model.param_count,
    )


def _shapes(example: Example) -> list[tuple[int, ...]]:
    return [array.shape for array in example.inputs]


def _given_sets(model: Model) -> tuple[Sequence[Example], Sequence[Example]]:
    static = [each for each in model.examples if _shapes(each) == _shapes(model.examples[0])]
    return static, model.examples if len(static) < len(model.examples) else ()


def _seeded_sets(model: Model) -> tuple[Sequence[Example], Sequence[Example]]:
    spec = model.spec

    def seeded(seed: int, step: int = 0) -> Example:
        return Example(model.make_valid(seeding.generate(spec, seed, step)))

    wanted = [(tensor.type, spec.shape(tensor)) for tensor in spec.tensors]
    static = [
        example
        for example in model.examples
        if [(tensors.type_of(array), array.shape) for array in example.inputs] == wanted
    ]
    static += [seeded(seed) for seed in range(len(static), 2)]
    steps = max(map(len, spec.dynamic.values()), default=0)
    return static, [seeded(10 + step, step) if step else static[0] for step in range(steps)]


def _goldens(model: Model, example: Example) -> Outputs:
    if example.outputs and not model.random_operators():
        return example.outputs
    outputs = reference.answer(model, example.inputs)
    reference.require_steady(model, example.inputs, outputs)
    return example.outputs or outputs


def _program(model: Model, shape: str, examples: Sequence[Example], folder: Path) -> Program:
    sets = []
    for number, example in enumerate(examples):
        inputs = zip((tensor.name for tensor in model.spec.tensors), example.inputs, strict=True)
        outputs = _goldens(model, example).items()
        saved = [
            tuple(
                tensors.save(folder, f"{shape}{number}_{role}{index}.bin", name, array)
                for index, (name, array) in enumerate(named)
            )
            for role, named in (("input", inputs), ("golden", outputs))
        ]
        sets.append(InputSet(saved[0], saved[1]))
    exported = model.export(shape, folder)
    weights = exported.weights.name if exported.weights else None
    return Program(exported.mlir.name, "main", exported.dialect, weights, tuple(sets))


def _watch_files(request: Request) -> Callable[[], list[str]]:
    """Start noting the user's files that the model is made from: code, weights and data."""
    home, source = Path(request.home), parse_source(request.source)
    opened: set[str] = set()

    def note(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | Path):
            flags = arguments[2]
            if isinstance(flags, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                opened.add(str(arguments[0]))

    def files_read() -> list[str]:
        if source.scheme not in ("file", "py"):
            return []
        modules = (vars(module).get("__file__") for module in list(sys.modules.values()) if module)
        installed = [
            sysconfig.get_path("stdlib"),
            *site.getsitepackages(),
            str(Path(__file__).parent.parent),
        ]
        paths = {
            path
            for name in [*opened, *filter(None, modules)]
            if (path := home / name).is_relative_to(home)
            and path.suffix != ".pyc"
            and not any(path.is_relative_to(folder) for folder in installed)
            and not any(part[0] == "." and part != ".." for part in path.relative_to(home).parts)
            and not any(part.endswith(".egg-info") for part in path.parts)
        }
        if source.scheme == "file":
            root = home / source.name
            paths |= {root, *root.rglob("*"), *root.parent.glob(f"{root.name}[._]data")}
        else:
            paths.add(Path(str(sys.modules[source.name.partition(":")[0]].__file__)))
        return sorted(os.path.relpath(path, home) for path in paths if path.is_file())

    sys.dont_write_bytecode = True  # a stale .pyc would hide a quick edit of a recipe
    sys.addaudithook(note)
    return files_read
