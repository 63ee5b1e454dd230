"""A traced function in another float type, whatever its source code says of types."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from shark.frontends.jax.replay import Step, bind, replay

_FLOATS = ("float16", "bfloat16", "float32", "float64")
# These depend on how a type lies in memory.
_KEEP_THEIR_TYPES = ("bitcast_convert_type", "nextafter", "pure_callback", "ffi_call")
# jax.numpy, too, sums half-precision values in f32. The others have no half-precision form.
_NEVER_HALF = (
    *("reduce_sum", "reduce_prod", "cholesky", "lu", "eigh", "svd", "qr", "geqrf"),
    *("householder_product", "triangular_solve", "custom_linear_solve"),
)


def is_float(value: Any) -> bool:
    return str(value.dtype) in _FLOATS


def cast(value: Any, dtype: np.dtype[Any]) -> Any:
    """Floats as `dtype`. A constant that is too large, such as a mask's -1e9, stays finite."""
    target = _target(_dtype(value), dtype)
    if isinstance(value, jax.core.Tracer) or target == _dtype(value):
        return _converted(value, target)
    array = np.asarray(value, _dtype(value))
    if target.itemsize < 8:
        wide, largest = array.astype(np.float64), float(jnp.finfo(target).max)
        array = np.where(np.isfinite(wide), wide.clip(-largest, largest), wide)
    return array.astype(target)


def retyped(traced: Any, arguments: Sequence[Any], dtype: np.dtype[Any]) -> list[Any]:
    return [cast(result, dtype) for result in replay(traced, arguments, in_type(dtype))]


def in_type(dtype: np.dtype[Any]) -> Step:
    def step(equation: Any, operands: list[Any], place: str) -> list[Any]:
        operands = [cast(operand, dtype) for operand in operands]
        if not _stays_as_traced(equation, dtype):
            params = {name: _param(value, dtype) for name, value in equation.params.items()}
            return bind(equation, operands, params)
        pairs = zip(operands, equation.invars, strict=True)
        own = [_converted(operand, atom.aval.dtype) for operand, atom in pairs]
        return [cast(result, dtype) for result in bind(equation, own, equation.params)]

    return step


def _dtype(value: Any) -> Any:
    return value.dtype if hasattr(value, "dtype") else jax.typeof(value).dtype


def _converted(value: Any, dtype: Any) -> Any:
    return value if _dtype(value) == dtype else jax.lax.convert_element_type(value, dtype)


def _target(own: Any, dtype: np.dtype[Any]) -> Any:
    if str(own) == "complex64" and dtype == np.float64:
        return np.dtype(np.complex128)
    return dtype if str(own) in _FLOATS else own


def _stays_as_traced(equation: Any, dtype: np.dtype[Any]) -> bool:
    name, atoms = equation.primitive.name, (*equation.invars, *equation.outvars)
    has_complex = any(str(getattr(x.aval, "dtype", "")).startswith("complex") for x in atoms)
    return name in _KEEP_THEIR_TYPES or (
        dtype.itemsize == 2 and (name in _NEVER_HALF or has_complex)
    )


def _param(value: Any, dtype: np.dtype[Any]) -> Any:
    """An equation's parameters hold types, and the bodies of loops, branches and reductions."""
    if isinstance(value, np.dtype):
        return _target(value, dtype)
    if isinstance(value, core.Jaxpr | core.ClosedJaxpr):
        kinds = [x.aval.update(dtype=_target(x.aval.dtype, dtype)) for x in value.invars]
        closed = jax.make_jaxpr(lambda *arguments: retyped(value, arguments, dtype))(*kinds)
        return closed.jaxpr if isinstance(value, core.Jaxpr) else closed
    if isinstance(value, tuple) and any(isinstance(x, core.ClosedJaxpr) for x in value):
        return getattr(value, "_make", tuple)(_param(each, dtype) for each in value)
    return value
