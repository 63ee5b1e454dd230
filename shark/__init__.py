"""Check a model against its framework, bundle it, or compile it and call it. See docs/ship.md."""

import importlib
from typing import TYPE_CHECKING, Any

from shark.errors import CheckFailed, SharkError

if TYPE_CHECKING:
    from shark.api import CaseResult, CompiledModel, bundle, check, compile

__all__ = ["CaseResult", "CheckFailed", "CompiledModel", "SharkError", "bundle", "check", "compile"]


def __getattr__(name: str) -> Any:
    # Every pytest worker and child process imports this package, and few need the pipeline.
    if name in __all__:
        return getattr(importlib.import_module("shark.api"), name)
    raise AttributeError(f"module 'shark' has no attribute {name!r}")
