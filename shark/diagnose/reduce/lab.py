"""Compiling and running specimens, and telling whether one fails as the original does."""

import dataclasses
import itertools
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from shark.diagnose.reduce.original import Original, SecondBuild
from shark.diagnose.reduce.severity import Severity, has_nan
from shark.diagnose.reduce.specimen import Evidence, Specimen, WrongOutput
from shark.diagnose.reduce.subject import INPUT_TYPE
from shark.errors import StageError
from shark.schema import tensors
from shark.schema.entry import InputSet, Tensor
from shark.schema.tensors import Array
from shark.system.files import sha256_of
from shark.system.journal import Journal
from shark.text import first_line
from shark.toolchain import compiler
from shark.toolchain.module import Module
from shark.toolchain.runner import run_module
from shark.verify.failures import failure_of, same_failure


class Lab:
    """Several threads may use it at once, each with a journal of its own."""

    def __init__(
        self,
        original: Original,
        second: SecondBuild | None,
        severity: Severity | None,
        scratch: Path,
    ) -> None:
        self.original, self.failure = original, original.failure
        self.second = second  # None if nothing is run
        self.severity = severity  # None unless the failure is a mismatch
        self._scratch, self._numbers = scratch, itertools.count()
        self._modules: dict[object, Path] = {}
        for module in (original.module, *([second.module] if second else [])):
            if module.cost:
                self._modules[_key(module, module.mlir)] = module.path

    @property
    def runs(self) -> bool:
        return self.failure.stage != "compile"

    def folder(self) -> Path:
        folder = self._scratch / str(next(self._numbers))
        folder.mkdir()
        return folder

    def examine(self, specimen: Specimen, journal: Journal) -> Specimen | None:
        """The specimen with its evidence, if it has the original's failure."""
        module = self.suspect(specimen)
        try:
            module = self._compiled(module, specimen, journal)
            outputs = self._run(module, specimen, journal) if self.runs else ()
        except StageError as error:
            failure = failure_of(error, error.stage or "run", ())
            if error.cause in ("machine", "harness"):
                journal.warn(f"a trial could not be judged: {first_line(error)}")
            if not (failure and same_failure(self.failure, failure)):
                return None
            return dataclasses.replace(specimen, evidence=Evidence(module.path, error))
        return self.mismatched(specimen, module.path, outputs, journal)

    def mismatched(
        self, specimen: Specimen, module: Path, outputs: tuple[Tensor, ...], journal: Journal
    ) -> Specimen | None:
        """Likewise, for one that has given these outputs."""
        if not self.severity or not (goldens := self.right_outputs(specimen, journal)):
            return None
        if not (wrong := self.first_wrong(outputs, goldens, specimen.judged, specimen.least_atol)):
            _discard([*outputs, *goldens])
            return None
        evidence = Evidence(module, None, outputs, wrong)
        judged = (wrong.position,)
        return dataclasses.replace(
            specimen, judged=judged, least_atol=wrong.atol, evidence=evidence
        )

    def first_wrong(
        self,
        outputs: Sequence[Tensor],
        goldens: Sequence[Tensor],
        positions: Iterable[int],
        least_atol: float = 0,
    ) -> WrongOutput | None:
        if not self.severity or len(outputs) != len(goldens):
            return None
        for position in positions:
            actual, golden = (tensors.load(Path(), x[position]) for x in (outputs, goldens))
            atol = max(least_atol, self.severity.atol(golden))
            # An edit can lead to NaNs, with which backends are free to differ.
            edited_into_nan = least_atol and has_nan(golden)
            if self.severity.shown_by(actual, golden, atol) and not edited_into_nan:
                return WrongOutput(position, goldens[position], atol)
        return None

    def suspect(self, specimen: Specimen) -> Module:
        """The failing build, with the specimen's flags. It has no file until it is compiled."""
        return dataclasses.replace(
            self.original.module,
            compile_flags=specimen.flags,
            run_flags=specimen.run_flags,
            path=self._scratch / "none" / compiler.MODULE,
            cost=None,
            sha256="",
        )

    def suspect_outputs(self, specimen: Specimen, journal: Journal) -> tuple[Tensor, ...]:
        return self._outputs(self.suspect(specimen), specimen, journal)

    def right_outputs(self, specimen: Specimen, journal: Journal) -> tuple[Tensor, ...]:
        """The second build's. Like the suspect's, they are none if it cannot give them."""
        if not self.second:
            return ()
        module = self.second.module
        if specimen.lowered:
            module = dataclasses.replace(module, compile_flags=for_any_input(module.compile_flags))
        return self._outputs(module, specimen, journal)

    def _outputs(self, module: Module, specimen: Specimen, journal: Journal) -> tuple[Tensor, ...]:
        try:
            return self._run(self._compiled(module, specimen, journal), specimen, journal)
        except StageError:
            return ()

    def _compiled(self, module: Module, specimen: Specimen, journal: Journal) -> Module:
        key = _key(module, specimen.mlir)
        if key not in self._modules:
            path = self.folder() / compiler.MODULE
            with journal.stage("compile"):
                flags = module.compile_flags
                compiler.compile_file(module.tools, specimen.mlir, flags, path, journal)
                compiler.require_module(path)
            self._modules[key] = path
        return dataclasses.replace(module, path=self._modules[key])

    def _run(self, module: Module, specimen: Specimen, journal: Journal) -> tuple[Tensor, ...]:
        folder, types = self.folder(), specimen.outline.output_types
        # The runner reads only the number and the types of the goldens.
        wanted = tuple(Tensor("", element, (), "") for element in types)
        each = InputSet(specimen.inputs, wanted, function=specimen.function)
        with journal.stage("run"):
            arrays = run_module(module, each, folder, journal)
        saved = self.saved(arrays)
        shutil.rmtree(folder)
        return saved

    def saved(self, arrays: Iterable[Array]) -> tuple[Tensor, ...]:
        """In a folder of their own, and named by their full paths."""
        folder = self.folder()
        files = (str(folder / f"{index}.bin") for index in itertools.count())
        return tuple(tensors.save(folder, next(files), "", array) for array in arrays)


def for_any_input(flags: Iterable[str]) -> tuple[str, ...]:
    return tuple(flag for flag in flags if not flag.startswith(f"{INPUT_TYPE}="))


def _key(module: Module, mlir: Path) -> object:
    return module.tools, module.compile_flags, sha256_of(mlir)


def _discard(values: Iterable[Tensor]) -> None:
    for folder in {Path(each.file).parent for each in values}:
        shutil.rmtree(folder)
