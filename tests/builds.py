"""Builds of IREE that differ in chosen ways: the real compiler, behind a script."""

import numpy as np

from shark.toolchain.tools import Tools

# It changes every module's bytes, and none of its machine code.
OTHER_BYTES = "--iree-llvmcpu-debug-symbols=false"


def products(side, count):
    """x @ y @ y…, as `count` products. With the identity for y, any count gives x."""
    kind = f"tensor<{side}x{side}xf32>"
    steps = "".join(
        f"%x{n + 1} = linalg.matmul ins(%x{n}, %y : {kind}, {kind}) outs(%z : {kind}) -> {kind}\n"
        for n in range(count)
    )
    return f"""func.func @forward(%x0: {kind}, %y: {kind}) -> {kind} {{
  %z = arith.constant dense<0.0> : {kind}
{steps}  return %x{count} : {kind}
}}"""


def sometimes_slower(side, count, more):
    """As `products`, with `more` further products on every fifth call in a process."""
    kind = f"tensor<{side}x{side}xf32>"
    return f"""util.global private mutable @calls = 0 : index
{products(side, count).replace("@forward", "private @usual")}
{products(side, count + more).replace("@forward", "private @slow")}
func.func @forward(%x: {kind}, %y: {kind}) -> {kind} {{
  %one = arith.constant 1 : index
  %five = arith.constant 5 : index
  %before = util.global.load @calls : index
  %calls = arith.addi %before, %one : index
  %left = arith.remui %calls, %five : index
  util.global.store %left, @calls : index
  %fifth = arith.cmpi eq, %calls, %five : index
  %result = scf.if %fifth -> {kind} {{
    %slow = func.call @slow(%x, %y) : ({kind}, {kind}) -> {kind}
    scf.yield %slow : {kind}
  }} else {{
    %usual = func.call @usual(%x, %y) : ({kind}, {kind}) -> {kind}
    scf.yield %usual : {kind}
  }}
  return %result : {kind}
}}"""


def add_products(suite, name, side, count, **cells):
    x = np.random.default_rng(side).normal(size=(side, side)).astype(np.float32)
    suite.entry(name, products(side, count), [x, np.eye(side, dtype=np.float32)], [x], cells=cells)


def build(suite, name, programs=(), flags="", script=""):
    """A folder for a side. Its compiler takes `programs`, by row, in place of their own MLIR."""
    folder = suite.root / "builds" / name
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["#!/bin/sh", f"# {name}", f"REAL='{Tools().path('iree-compile')}'"]
    lines += ['[ "$1" = --version ] && exec "$REAL" "$@"', script]
    for number, (row, mlir) in enumerate(dict(programs).items()):
        (path := folder / f"{number}.mlir").write_text(mlir)
        lines.append(f"""case "$1" in */{row}_torch/*) shift; set -- '{path}' "$@";; esac""")
    (tool := folder / "iree-compile").write_text(
        "\n".join([*lines, f'exec "$REAL" "$@" {flags}\n'])
    )
    tool.chmod(0o755)
    return folder
