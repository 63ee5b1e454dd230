"""Which build of IREE something was made with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Toolchain:
    version: str  # as the compiler gives it. A rebuild can keep it
    compiler: str  # a SHA-256 of its files; empty if a script hides which those are
    runtime: str  # likewise
    release: str = ""  # the number by which pip installs this very build, if there is one

    def same_runtime(self, other: "Toolchain") -> bool:
        return bool(self.runtime) and self.runtime == other.runtime

    def same_build(self, other: "Toolchain") -> bool:
        return bool(self.compiler) and self.compiler == other.compiler and self.same_runtime(other)
