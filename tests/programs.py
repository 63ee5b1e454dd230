"""Tiny programs, and entries made from them with NumPy alone."""

import hashlib
from contextlib import ExitStack

import numpy as np

from shark.schema import tensors
from shark.schema.entry import FORMAT, InputSet, Manifest, Program, Recipe
from shark.store import manifests
from shark.store.cache import Cache

X = np.array([1, 2, 3, 4], np.float32)


def binary(op="arith.addf", kind="4xf32"):
    """x op x"""
    return f"""func.func @forward(%x: tensor<{kind}>) -> tensor<{kind}> {{
  %0 = {op} %x, %x : tensor<{kind}>
  return %0 : tensor<{kind}>
}}"""


def identity(*kinds):
    types = [f"tensor<{kind}>" for kind in kinds]
    names = [f"%x{index}" for index in range(len(kinds))]
    arguments = ", ".join(f"{name}: {kind}" for name, kind in zip(names, types, strict=True))
    return f"""func.func @forward({arguments}) -> ({", ".join(types)}) {{
  return {", ".join(names)} : {", ".join(types)}
}}"""


def matmuls(side, count):
    """x @ x @ …, as `count` products."""
    kind = f"tensor<{side}x{side}xf32>"
    steps = "".join(
        f"%x{n + 1} = linalg.matmul ins(%x{n}, %x0 : {kind}, {kind}) outs(%z : {kind}) -> {kind}\n"
        for n in range(count)
    )
    return f"""func.func @forward(%x0: {kind}) -> {kind} {{
  %z = arith.constant dense<0.0> : {kind}
{steps}  return %x{count} : {kind}
}}"""


def rotation(side, seed=0):
    """A matrix whose powers neither grow nor vanish."""
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(side, side)))[0].astype(np.float32)


BF16 = [f"--iree-global-opt-demote-contraction-inputs-{x}" for x in ("type=bf16", "operations=all")]
DOUBLE = binary()
# It parses, and no backend can lower it.
UNCOMPILABLE = """func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = builtin.unrealized_conversion_cast %x : tensor<4xf32> to tensor<2xf64>
  %1 = arith.addf %0, %0 : tensor<2xf64>
  %2 = builtin.unrealized_conversion_cast %1 : tensor<2xf64> to tensor<4xf32>
  return %2 : tensor<4xf32>
}"""


def write_plain(tank, name, mlir=DOUBLE, inputs=(X,), goldens=(2 * X,), dynamic=None):
    stem = name.replace("/", "_")
    folder = tank / f"{stem}_torch"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{stem}_torch.mlir").write_text(mlir)
    if dynamic:
        (folder / f"{stem}_dynamic_torch.mlir").write_text(dynamic)
    np.save(folder / "function_name.npy", np.array("forward"))
    np.save(folder / "hash.npy", np.array(hashlib.blake2b(mlir.encode()).hexdigest()))
    np.savez(folder / "inputs.npz", *inputs)
    np.savez(folder / "golden_out.npz", *goldens)
    return folder


def make_entry(
    root,
    name,
    mlir=DOUBLE,
    inputs=None,
    goldens=None,
    *,
    reference=lambda x: 2 * x,
    sets=(),
    dynamic=None,
    padding=0,
):
    """An entry in the suite's own format, with `padding` random bytes as a stand-in for weights.

    It has two input sets, whose goldens `reference` gives. In their place, `inputs` and `goldens`
    make one set, and `sets` has those of several.
    """
    if inputs is not None or goldens is not None:
        sets = [([X] if inputs is None else inputs, [2 * X] if goldens is None else goldens)]
    cache = Cache(root)
    with cache.scratch() as scratch, ExitStack() as held:

        def program(shape, text, usual):
            (scratch / f"{shape}.mlir").write_text(text)
            made = tuple(
                InputSet(saved(n, "x", x), saved(n, "y", y)) for n, (x, y) in enumerate(sets)
            ) or tuple(
                InputSet(
                    (tensors.save(scratch, f"{shape}{n}_input.bin", "x", x),),
                    (tensors.save(scratch, f"{shape}{n}_golden.bin", "y", reference(x)),),
                )
                for n, x in enumerate(usual)
            )
            return Program(f"{shape}.mlir", "forward", "auto", weights, made)

        def saved(number, role, arrays):
            names = (f"{role}{index}" for index in range(len(arrays)))
            pairs = zip(names, arrays, strict=True)
            return tuple(tensors.save(scratch, f"{x}_{number}.bin", x, array) for x, array in pairs)

        weights = "weights.irpa" if padding else None
        if weights:
            from shark.frontends.weights import save_weights

            noise = np.frombuffer(np.random.default_rng(0).bytes(padding), np.uint8)
            save_weights(scratch / weights, {"unused": noise})
        programs = {"static": program("static", mlir, [X, X + 5])}
        if dynamic:
            programs["dynamic"] = program("dynamic", dynamic, [X, X[:3] + 5])
        manifest = Manifest(FORMAT, name, "torch", programs, recipe=Recipe(), goldens_by="numpy")
        slot = cache.entry_slot("made", f"{name.replace('/', '_')}_torch")
        with cache.filling(slot):
            return manifests.seal(cache, scratch, manifest, slot, held)
