"""The code that the compiler generates for each dispatch, and where two modules differ in it."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from shark.schema.gate import DispatchChanges
from shark.system.journal import Journal
from shark.toolchain import compiler
from shark.toolchain.module import Module

_EXECUTABLE = re.compile(r"^  hal\.executable .*?^  }", re.MULTILINE | re.DOTALL)
_EXPORT = re.compile(r'hal\.executable\.export public @"?([^\s"]+)')
# A change in one dispatch renumbers those after it.
_NUMBER = re.compile(r"(?<=_dispatch_)\d+|(?<=_initializer_)\d+|(?<=_encoding_)\d+")


def code_digests(module: Module, scratch: Path, journal: Journal) -> dict[str, str]:
    """By dispatch. A module has its dispatches linked into one, so it is compiled up to there."""
    flags = [*module.compile_flags, "--compile-to=executable-targets", "--mlir-print-local-scope"]
    flags += [f"--mlir-elide-{x}-if-larger=1024" for x in ("elementsattrs", "resource-strings")]
    lowered = scratch / "lowered.mlir"
    compiler.compile_file(module.tools, module.mlir, flags, lowered, journal)
    return {
        export[1]: hashlib.sha256(_NUMBER.sub("", code).encode()).hexdigest()
        for code in _EXECUTABLE.findall(lowered.read_text(encoding="utf-8"))
        if (export := _EXPORT.search(code))
    }


def differences(base: Mapping[str, str], new: Mapping[str, str]) -> DispatchChanges:
    """A dispatch has changed if one of its operation and shape had other code before."""
    before, after = set(base.values()), set(new.values())
    gone = [name for name, digest in base.items() if digest not in after]
    fresh = [name for name, digest in new.items() if digest not in before]
    kinds_gone, kinds_fresh = ({_NUMBER.sub("", name) for name in each} for each in (gone, fresh))
    return DispatchChanges(
        changed=tuple(name for name in fresh if _NUMBER.sub("", name) in kinds_gone),
        added=tuple(name for name in fresh if _NUMBER.sub("", name) not in kinds_gone),
        removed=tuple(name for name in gone if _NUMBER.sub("", name) not in kinds_fresh),
        same=len(new) - len(fresh),
    )
