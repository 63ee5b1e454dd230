"""Compiling and running parts of a case's program, with the case's own flags."""

import dataclasses
import math
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from shark.diagnose.layers.matching import Layer
from shark.diagnose.layers.rounding import one_step_off
from shark.diagnose.layers.search import Reading
from shark.schema import tensors
from shark.schema.entry import InputSet, Program, Tensor
from shark.schema.inputs import element_bytes
from shark.schema.row import Tolerance
from shark.system.journal import Journal
from shark.toolchain import compiler, slicing
from shark.toolchain.module import Module
from shark.toolchain.runner import run_module
from shark.toolchain.slicing import Graph, Value
from shark.verify import compare, yardstick

_EXPOSED_BYTES = 256 << 20  # of layers in one module, which bounds the memory that a run takes


@dataclasses.dataclass(frozen=True)
class Prober:
    module: Module
    given: InputSet  # its files, and those of `layers`, are named by their full paths
    graph: Graph
    layers: Sequence[Layer]
    references: Mapping[Tensor, Tensor] | None  # under atol=auto: for each golden, the wide one
    tolerance: Tolerance
    judged_outputs: int | None  # how many of the model's outputs the row compares
    static: bool
    channel_axis: int | None
    scratch: Path
    journal: Journal

    def exposed(self) -> tuple[list[Reading], bool]:
        readings, passes = [], True
        outputs = [Layer("", *x) for x in zip(self.graph.outputs, self.given.goldens, strict=True)]
        outputs = outputs[: self.judged_outputs]
        for group in self._groups():
            # A value may be returned only once, and each module keeps the model's own outputs.
            wanted = {layer.value: layer for layer in (*outputs, *group)}
            found = {
                reading.layer.value: reading for reading in self._run(list(wanted.values()), ())
            }
            readings += [found[layer.value] for layer in group]
            passes &= all(found[layer.value].accuracy.passed for layer in outputs)
        return readings, passes

    def cut(self, layer: Layer) -> Reading:
        return self._run([layer], ())[0]

    def alone(self, layer: Layer) -> Reading:
        return self._run([layer], self.layers)[0]

    def feeding(self, layer: Layer) -> list[Layer]:
        by_value = {each.value: each for each in self.layers}
        sources = self.graph.upstream([layer.value], by_value)[1]
        return [by_value[value] for value in sources if value in by_value]

    def save_alone(self, layer: Layer, folder: Path) -> Program:
        """Write a layer's program, with only its own weights, inputs and golden."""
        from shark.frontends.weights import copy_weights

        program, names = self._slice([layer], self.layers, folder / "static.mlir")

        def local(tensor: Tensor, file: str) -> Tensor:
            shutil.copyfile(tensor.file, folder / file)
            return dataclasses.replace(tensor, file=file)

        inputs = tuple(local(x, f"input{n}.bin") for n, x in enumerate(program.sets[0].inputs))
        wide = (local(self.references[layer.golden], "wide0.bin"),) if self.references else ()
        only = InputSet(inputs, (local(layer.golden, "golden0.bin"),), references=wide)
        if names and self.module.weights:
            copy_weights(self.module.weights, names, folder / "weights.irpa")
        weights = "weights.irpa" if names else None
        return dataclasses.replace(program, mlir="static.mlir", weights=weights, sets=(only,))

    def _groups(self) -> Iterator[list[Layer]]:
        group: list[Layer] = []
        size = 0
        for layer in self.layers:
            group.append(layer)
            size += math.prod(layer.golden.shape) * element_bytes(layer.golden.type)
            if size >= _EXPOSED_BYTES or layer is self.layers[-1]:
                yield group
                group, size = [], 0

    def _slice(
        self, ends: Sequence[Layer], starts: Sequence[Layer], path: Path
    ) -> tuple[Program, list[str]]:
        known: dict[Value, Tensor] = {layer.value: layer.golden for layer in starts}
        results = [layer.value for layer in ends]
        nodes, sources = self.graph.upstream(results, known)
        shapes = {value: known[value].shape for value in sources if self.static and value in known}
        whole = self.module.program
        names = slicing.write_slice(
            self.module.mlir, whole.function, nodes, sources, results, shapes, path
        )
        inputs = tuple(known.get(value) or self.given.inputs[value[1]] for value in sources)
        only = InputSet(inputs, tuple(layer.golden for layer in ends))
        return dataclasses.replace(whole, mlir=os.fspath(path), sets=(only,)), names

    def _run(self, ends: Sequence[Layer], starts: Sequence[Layer]) -> list[Reading]:
        mlir, compiled = self.scratch / "slice.mlir", self.scratch / "slice.vmfb"
        program, _ = self._slice(ends, starts, mlir)
        with self.journal.stage("compile"):
            flags = self.module.compile_flags
            compiler.compile_file(self.module.tools, mlir, flags, compiled, self.journal)
        with self.journal.stage("run"):
            module = dataclasses.replace(self.module, path=compiled, program=program)
            outputs = run_module(module, program.sets[0], self.scratch, self.journal)
        with self.journal.stage("compare"):
            return [self._read(*pair) for pair in zip(ends, outputs, strict=True)]

    def _expected(self, layer: Layer) -> compare.Expected:
        if self.references is None:
            golden = tensors.load(self.scratch, layer.golden)
            return compare.Expected(layer.name, golden, self.tolerance)
        each = InputSet((), (layer.golden,), references=(self.references[layer.golden],))
        return yardstick.expected(self.scratch, each, 0, [each], self.tolerance)

    def _read(self, layer: Layer, actual: tensors.Array) -> Reading:
        expected = self._expected(layer)
        golden = expected.golden
        accuracy = compare.compare_output(actual, expected)
        actual, axis = actual.view(tensors.dtype_of(expected.type)), self.channel_axis
        channels: tuple[float | None, ...] = ()
        if axis is not None and -actual.ndim <= axis < actual.ndim:
            pairs = zip(*(np.moveaxis(each, axis, 0) for each in (actual, golden)), strict=True)
            channels = tuple(
                compare.accuracy_of(np.asarray(a), np.asarray(b), self.tolerance).snr_db
                for a, b in pairs
            )
        real = actual.real if actual.size else np.zeros(1)
        low, high = float(real.min()), float(real.max())
        return Reading(layer, accuracy, low, high, channels, one_step_off(actual, golden))
