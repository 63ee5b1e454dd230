"""A JAX function: its goldens, its export through jax.export, and its own speed."""

import collections
import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import mlir

from shark.errors import StageError, UsageError
from shark.frontends import proven, specs
from shark.frontends.jax import sizes, tracing
from shark.frontends.jax.watching import Outline, Watched, outline_of
from shark.frontends.model import Arguments, Example, Exported, Keep, Native, Observed, Outputs
from shark.schema.inputs import InputSpec
from shark.schema.tensors import Array, dtype_of

# What Flax, Haiku and Equinox call the argument that holds a model's weights.
_WEIGHT_ARGUMENTS = ("params", "parameters", "weights", "variables", "state", "model")
_LEAST_KEPT, _MOST_BYTES_KEPT = 4, 256 << 20  # of traces, each of which may copy the weights
# A program is compiled for each size, and run only a few times. XLA is to take it as it is written.
_compiled = functools.partial(
    jax.jit,
    compiler_options={
        "xla_backend_optimization_level": 0,
        "xla_disable_hlo_passes": "algsimp",
        "xla_allow_excess_precision": False,
    },
)


@contextlib.contextmanager
def _on_cpu() -> Iterator[None]:
    with jax.default_device(jax.devices("cpu")[0]), jax.default_matmul_precision("highest"):
        yield


@contextlib.contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Locations keep the layers' names, without the paths of this machine."""
    option = "jax_traceback_in_locations_limit"
    before = getattr(jax.config, option)
    jax.config.update(option, 0)
    try:
        yield
    finally:
        jax.config.update(option, before)


@dataclasses.dataclass(frozen=True)
class _Flat:
    """The function, traced for inputs of one kind."""

    traced: Any
    names: Sequence[str]  # of its outputs
    outline: Outline
    at_once: Callable[..., Any]
    in_f64: Callable[..., Any]


def _in_f64(
    jaxpr: Any, weights: Sequence[Any], inputs: Sequence[Any], keep: Keep | None = None
) -> list[Any]:
    f64, traced = np.dtype(np.float64), core.ClosedJaxpr(jaxpr, weights)
    results = tracing.run_by_layer(traced, inputs, tracing.in_type(f64), keep)
    return [tracing.cast(result, f64) for result in results]


class JaxModel(proven.TracedModel):
    def __init__(
        self,
        function: Callable[..., Any],
        example: Sequence[Any] = (),
        keywords: Mapping[str, Any] | None = None,
    ) -> None:
        self.traced_function = function
        self._arguments: Arguments | None = None
        self._weights: dict[int, str] = {}
        if len(example) or keywords:
            self._arguments, self._weights = _arguments_of(function, example, keywords or {})
        self._dtype: np.dtype[Any] | None = None  # set once it is converted, with the next two
        self._own_types: list[str] = []
        self._narrow_arguments: Arguments | None = None
        self._flats: dict[Any, _Flat] = {}
        if self._arguments:
            # In the types that JAX gives them: 32 bits, unless x64 is enabled.
            arrays = [np.array(self._arguments.leaves[at]) for at in self._arguments.names]
            self.examples = [Example(arrays)]
            self.spec = InputSpec(tuple(map(specs.like, self._arguments.names.values(), arrays)))

    def prepare(self, spec: InputSpec) -> None:
        for tensor in spec.tensors:
            dtype = dtype_of(tensor.type)
            if (own := jax.dtypes.canonicalize_dtype(dtype)) != dtype:
                raise UsageError(
                    f'JAX would take the {dtype} input "{tensor.name}" as {own}: give it that '
                    "type, or have the recipe set jax_enable_x64"
                )
        super().prepare(spec)

    def convert(self, dtype: str) -> None:
        self._dtype, self._own_types = dtype_of(dtype), [x.type for x in self.spec.tensors]
        if self._arguments:
            leaves = [
                jnp.asarray(tracing.cast(leaf, self._dtype)) if _is_array(leaf) else leaf
                for leaf in self._arguments.leaves
            ]
            self._narrow_arguments = dataclasses.replace(self._arguments, leaves=leaves)

    def _call(self, arguments: Arguments | None, inputs: Sequence[Any]) -> dict[str, Any]:
        function = self.traced_function
        result = arguments.call(function, inputs) if arguments else function(*inputs)
        leaves, _ = jax.tree.flatten_with_path(result)
        # JAX would sort a plain dict by its keys.
        return collections.OrderedDict(
            (_name_of(path) or "output", jnp.asarray(leaf)) for path, leaf in leaves
        )

    def weights(self) -> dict[str, Any]:
        """The floats among its arguments that are no inputs."""
        leaves = self._arguments.leaves if self._arguments else []
        return {x: leaves[at] for at, x in self._weights.items() if tracing.is_float(leaves[at])}

    def call_with(self, inputs: Sequence[Any], weights: Mapping[str, Any]) -> dict[str, Any]:
        if not (arguments := self._arguments):
            return self._call(None, inputs)
        given = {at: weights[name] for at, name in self._weights.items() if name in weights}
        leaves = [given.get(at, leaf) for at, leaf in enumerate(arguments.leaves)]
        return self._call(dataclasses.replace(arguments, leaves=leaves), inputs)

    def _named(self, *inputs: Any) -> dict[str, Any]:
        """The model as its row has it."""
        if self._dtype is None:
            return self._call(self._arguments, inputs)
        kinds = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs]
        if self._follows_its_arguments(kinds):
            return self._call(self._narrow_arguments, inputs)
        pairs = zip(inputs, self._own_types, strict=True)
        kinds = [jax.ShapeDtypeStruct(x.shape, dtype_of(own)) for x, own in pairs]
        trace = jax.make_jaxpr(lambda *x: self._call(self._arguments, x), return_shape=True)
        with jax.disable_jit(False):
            traced, names = trace(*kinds)
            results = tracing.retyped(traced, inputs, self._dtype)
        return collections.OrderedDict(zip(names, results, strict=True))

    def _follows_its_arguments(self, kinds: Sequence[Any]) -> bool:
        """Whether narrower arguments are enough, which keeps the function's own casts to f32.

        They are not where it closes over its weights, or names their type.
        """
        try:
            with jax.disable_jit(False):
                flat = tracing.flatten(lambda *x: self._call(self._narrow_arguments, x), kinds)
        except TypeError:  # jax.lax does not mix types
            return False
        values = [*flat.consts, *flat.out_avals]
        return all(each.dtype == self._dtype for each in values if tracing.is_float(each))

    def run(self, inputs: Sequence[Array]) -> Outputs:
        """At the static size, its own Python runs, which shows if that draws random numbers.

        At other sizes, compiling each operation by itself would take six times as long.
        """
        if [x.shape for x in inputs] == [x.shape for x in sizes.signature(self.spec, {})]:
            with _on_cpu(), jax.disable_jit():
                return _on_host(self._named(*map(jnp.asarray, inputs)))
        with _on_cpu():
            flat = self._flat(inputs)
            results = flat.at_once(flat.traced.consts, *inputs)
            return _on_host(dict(zip(flat.names, results, strict=True)))

    def run_wide(self, inputs: Sequence[Array], keep: Keep | None = None) -> Outputs:
        # It is traced first, so that its integers keep their width.
        flat = self._flat(inputs)
        with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
            if keep:
                results = _in_f64(flat.traced.jaxpr, flat.traced.consts, inputs, keep)
            else:
                results = flat.in_f64(flat.traced.consts, inputs)
            return _on_host(dict(zip(flat.names, results, strict=True)))

    def _flat(self, inputs: Sequence[Any]) -> _Flat:
        kinds = tuple((x.shape, x.dtype) for x in inputs)
        if kinds not in self._flats:
            traced = tracing.flatten(self._named, inputs)
            self._flats[kinds] = _Flat(
                traced=traced,
                names=list(jax.eval_shape(self._named, *inputs)),
                outline=outline_of(traced),
                at_once=_compiled(functools.partial(jax.core.eval_jaxpr, traced.jaxpr)),
                in_f64=_compiled(functools.partial(_in_f64, traced.jaxpr)),
            )
            held = len(self._flats) * sum(np.size(x) * 4 for x in traced.consts)
            if len(self._flats) > _LEAST_KEPT and held > _MOST_BYTES_KEPT:
                del self._flats[next(iter(self._flats))]
        return self._flats[kinds]

    @functools.cached_property
    def _static(self) -> _Flat:
        return self._flat(sizes.signature(self.spec, {}))

    @functools.cached_property
    def param_count(self) -> int:  # type: ignore[override]
        return sum(x.size for x in self._static.traced.consts if tracing.is_float(x))

    def _watched(
        self, inputs: Sequence[Array], *, other_ties: bool = False
    ) -> tuple[Watched, dict[str, Any]]:
        flat = self._flat(inputs)
        with _on_cpu():
            watched = Watched(flat.traced, list(map(jnp.asarray, inputs)), other_ties=other_ties)
        return watched, dict(zip(flat.names, watched.results, strict=True))

    def branches(self) -> Sequence[str]:
        return self._static.outline.branches

    def compared_constants(self) -> Sequence[float]:
        constants = self._static.outline.constants
        return sorted(constants, key=lambda number: not constants[number])

    def observe(self, inputs: Sequence[Array]) -> Observed:
        if not self._static.outline.branches and not self._static.outline.makes_choices:
            return Observed()
        watched, outputs = self._watched(inputs)
        return Observed(frozenset(watched.taken), tuple(watched.choices(outputs)))

    def run_with_other_ties(self, inputs: Sequence[Array]) -> Outputs:
        return _on_host(self._watched(inputs, other_ties=True)[1])

    def why_undefined(self, inputs: Sequence[Array]) -> str:
        return self._watched(inputs)[0].undefined if self._static.outline.may_be_undefined else ""

    def trace_dynamic(self) -> proven.Trace:
        ranges = sizes.widest(self._named, self.spec)
        jax.clear_caches()  # a jitted function is traced again, now that its guards are noted
        with sizes.noting_guards() as noted:
            exported = self._exported(ranges)
        # Whether it matters that a size is 1 is found by running: most such tests are broadcasts.
        guards = [x for x in noted if x.condition not in (f"{name} != 1" for name in ranges)]

        def call(inputs: Sequence[Array]) -> list[Array]:
            with jax.default_device(jax.devices("cpu")[0]):
                return list(map(np.asarray, exported.call(*inputs)))

        return proven.Trace(exported, guards, ranges, call if len(guards) < len(noted) else None)

    def _exported(self, ranges: proven.Ranges) -> Any:
        def main(*inputs: Any) -> list[Any]:
            return tracing.run_by_layer(tracing.flatten(self._named, inputs), inputs)

        export = jax.export.export(jax.jit(main, keep_unused=True), platforms=["cpu"])
        parameters = (jax.ShapeDtypeStruct(x.shape, x.dtype) for x in self.parameters.values())
        with _without_tracebacks():
            return export(*sizes.signature(self.spec, ranges), *parameters)

    def export(self, shape: str, folder: Path) -> Exported:
        from shark.frontends.weights import split_constants

        exported = self._exported({}) if shape == "static" else self.dynamic_program()
        text = exported.mlir_module()
        _refuse_calls_into_xla(text)
        return split_constants(text, "stablehlo", shape, folder)

    def tap(self, inputs: Sequence[Array], shape: str, keep: Keep) -> None:
        if shape == "dynamic":
            raise UsageError(
                "JAX wraps a dynamic program in a call, which hides its layers; use the static case"
            )
        with jax.default_device(jax.devices("cpu")[0]):
            tracing.run_by_layer(tracing.flatten(self._named, inputs), inputs, keep=keep)

    def native(self, threads: int, device: str, tf32: bool) -> Native:
        # XLA fixes its threads at start-up: see sources.py.
        on_gpu = device in ("cuda", "rocm") and jax.default_backend() == "gpu"
        jax.config.update("jax_default_device", jax.devices("gpu" if on_gpu else "cpu")[0])
        jax.config.update("jax_default_matmul_precision", "default" if tf32 else "highest")
        compiled = jax.jit(self._named)
        return Native(lambda inputs: _on_host(compiled(*inputs)), device if on_gpu else "cpu")


def _refuse_calls_into_xla(text: str) -> None:
    """With JAX's own bindings: such calls have attributes that IREE cannot parse."""
    from shark.toolchain.mlir import nested

    module = mlir.ir.Module.parse(text, context=mlir.make_ir_context())
    calls = (op for op in nested(module.operation) if op.name == "stablehlo.custom_call")
    for target in (op.attributes["call_target_name"].value for op in calls):
        if target.startswith("lapack_") or "_callback" in target:
            raise StageError(f"unsupported: JAX lowers it to {target}, which only XLA can run")


def _on_host(outputs: dict[str, Any]) -> Outputs:
    """Waits for the device."""
    return {name: np.asarray(array) for name, array in outputs.items()}


def _arguments_of(
    function: Callable[..., Any], example: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[Arguments, dict[int, str]]:
    """With the names of the leaves that are weights, by their position.

    A lone mapping holds keywords, if its keys are the function's arguments.
    """
    signature = inspect.signature(function)
    positional, keyword = tuple(example), dict(keywords)
    lone = example[0] if len(example) == 1 and not keywords else None
    if isinstance(lone, Mapping) and lone.keys() <= signature.parameters.keys():
        positional, keyword = (), dict(lone)
    try:
        signature.bind(*positional, **keyword)
    except TypeError as error:
        raise UsageError(
            f"the example inputs do not fit the function{signature}: {error}"
        ) from error
    own = [x.name for x in signature.parameters.values() if x.kind <= x.POSITIONAL_OR_KEYWORD]
    own += [f"input{index}" for index in range(len(own), len(positional))]
    found, tree = jax.tree.flatten_with_path((positional, keyword))
    inputs, weights = [], {}
    for position, ((_, top, *inner), leaf) in enumerate(found):
        argument = top.key if isinstance(top, jax.tree_util.DictKey) else own[top.idx]
        if _is_array(leaf) and argument not in _WEIGHT_ARGUMENTS:
            inputs.append((position, argument, _name_of(inner, argument)))
        elif _is_array(leaf):
            weights[position] = _name_of(inner, argument)
    order = [*own, *signature.parameters, *keyword]  # a pytree sorts its keys
    inputs.sort(key=lambda each: order.index(each[1]))
    if not inputs:
        raise UsageError(
            "expected an array among the example inputs, found only constants and weights; "
            f"an argument holds weights if it is called {', '.join(_WEIGHT_ARGUMENTS)}"
        )
    names = {position: name for position, _, name in inputs}
    # As under jax.jit: a NumPy array could not be indexed by a traced one.
    leaves = [jnp.asarray(leaf) if _is_array(leaf) else leaf for _, leaf in found]
    return Arguments(leaves, names, tree.unflatten), weights


def _name_of(path: Sequence[Any], start: str = "") -> str:
    """A leaf's place in its pytree, such as batch.ids"""
    inner = jax.tree_util.keystr(tuple(path), simple=True, separator=".")
    return ".".join(filter(None, [start, inner]))


def _is_array(leaf: Any) -> bool:
    """A random key is not: it stays as the recipe made it."""
    is_array = isinstance(leaf, jax.Array | np.ndarray | np.generic)
    return is_array and not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
