"""A row's data as calls of an MLIR module's functions, checked against their signatures."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shark.errors import UsageError
from shark.frontends.data.arrays import DataSet, arrange, as_type, filled
from shark.frontends.mlir.interface import Interface, Port, Signature
from shark.schema.inputs import TYPES
from shark.schema.tensors import Array, describe, dtype_of, is_wider, type_of


@dataclass(frozen=True)
class _Golden:
    name: str
    array: Array
    output_type: str  # which may be narrower than the array's


@dataclass(frozen=True)
class FittedCall:
    label: str
    function: str
    inputs: Sequence[tuple[str, Array]]
    goldens: Sequence[_Golden | None]  # one for each output
    follows: bool  # as for its DataSet

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [array.shape for _, array in self.inputs]


def fit_calls(sets: Sequence[DataSet], interface: Interface, chosen: str) -> list[FittedCall]:
    """`chosen` is the source's #function. It leaves out the sets that name another."""
    functions = interface.functions
    for each in sets:
        if each.function and each.function not in functions:
            raise UsageError(f"{each.label}: {_no_function(each.function, functions)}")
    if chosen:
        _function(chosen, functions)
        if interface.stateful:
            _require_earlier_calls(sets, chosen)
        others = ", ".join(dict.fromkeys(each.function for each in sets))
        sets = [each for each in sets if each.function in ("", chosen)]
        if not sets:
            raise UsageError(f"expected data for the function {chosen}, found data for {others}")
    calls = []
    for each, after in zip(sets, [*sets[1:], None], strict=True):
        function = _function(each.function or chosen, functions)
        # What such a call does to the module's state is checked by the next.
        prepares = interface.stateful and after and after.follows
        needs_golden = not (prepares or each.remote or each.timed_only)
        calls.append(_fit(each, function, functions[function], needs_golden))
    return calls


def _require_earlier_calls(sets: Sequence[DataSet], chosen: str) -> None:
    for before, each in itertools.pairwise(sets):
        if each.follows and each.function == chosen != before.function:
            raise UsageError(
                f"{each.label} sees the state that the call of {before.function} leaves, "
                f"so #{chosen} cannot leave that out; give {chosen} a flag file of its own"
            )


def _function(name: str, functions: Mapping[str, Signature]) -> str:
    if not functions:
        raise UsageError("expected a public function in the MLIR's outermost module, found none")
    if name and name not in functions:
        raise UsageError(_no_function(name, functions))
    if not name and len(functions) > 1 and "main" not in functions:
        raise UsageError(
            f"the MLIR has the functions {', '.join(functions)}; "
            "choose with --function= in a flag file, or with #function after the source"
        )
    return name or ("main" if "main" in functions else next(iter(functions)))


def _no_function(name: str, functions: Mapping[str, Signature]) -> str:
    return f"the MLIR has no public function {name}; it has {', '.join(functions) or 'none'}"


def _fit(each: DataSet, function: str, signature: Signature, needs_golden: bool) -> FittedCall:
    for port in (*signature.inputs, *signature.outputs):
        if port.non_tensor or plain_type(port.element) not in ("", *TYPES):
            raise UsageError(
                f'unsupported: "{port.name}" of {function} is {port.non_tensor or port}; '
                f"expected a tensor of {', '.join(TYPES)}"
            )
    names = [[port.name for port in ports] for ports in (signature.inputs, signature.outputs)]
    arrays, expected = arrange(each, *names)
    if needs_golden and all(array is None for array in expected):
        raise UsageError(
            f"{each.label}: expected a golden for at least one output of {function}, found none; "
            "give --expected_output= or output_N.npy, or nothing would be checked"
        )
    try:
        inputs = [
            (port.name, _input(array, port, at, each.positional))
            for at, (array, port) in enumerate(zip(arrays, signature.inputs, strict=True))
        ]
        goldens = [
            None if array is None else _golden(array, port, at, each.positional)
            for at, (array, port) in enumerate(zip(expected, signature.outputs, strict=True))
        ]
    except UsageError as error:
        raise UsageError(f"{each.label}, for {function}: {error}") from error
    return FittedCall(
        label=each.label, function=function, inputs=inputs, goldens=goldens, follows=each.follows
    )


def _input(array: Array, port: Port, position: int, signless: bool) -> Array:
    array = _reinterpreted(array, port, signless)
    if not _has_shape(array, port) or plain_type(port.element) not in ("", type_of(array)):
        raise _misfit(f"input {position}", array, port)
    return filled(array)


def _golden(array: Array, port: Port, position: int, signless: bool) -> _Golden:
    # Where the MLIR leaves the sign open, the golden's own tells how to read the output.
    unsigned = port.element[:1] == "i" and array.dtype.kind == "u" and port.element != "i1"
    wanted = f"u{port.element}" if unsigned else plain_type(port.element)
    if not unsigned:
        array = _reinterpreted(array, port, signless)
    found = type_of(array)
    if not _has_shape(array, port) or not (wanted in ("", found) or is_wider(found, wanted)):
        raise _misfit(f"the golden of output {position}", array, port)
    return _Golden(port.name, filled(array), wanted or found)


def plain_type(element: str) -> str:
    return element.replace("si", "i")


def _reinterpreted(array: Array, port: Port, signless: bool) -> Array:
    """The same bits as the port's type, where either side leaves the sign or the type open."""
    element = plain_type(port.element)
    array = as_type(array, element)
    same_bits = type_of(array).lstrip("u") == element.lstrip("u")
    if same_bits and (signless or port.element[0] == "i"):
        return array.view(dtype_of(element))
    return array


def _has_shape(array: Array, port: Port) -> bool:
    if port.dims is None:
        return True
    sizes = zip(port.dims, array.shape, strict=False)
    return len(port.dims) == array.ndim and all(wanted in (None, size) for wanted, size in sizes)


def _misfit(what: str, array: Array, port: Port) -> UsageError:
    found = describe(type_of(array), array.shape)
    return UsageError(f'{what} "{port.name}": expected {port}, found {found}')
