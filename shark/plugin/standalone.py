"""`shark test`: pytest on the packaged test, whatever project the current folder belongs to."""

import os
from collections.abc import Sequence
from pathlib import Path

import pytest


def main(words: Sequence[str]) -> int:
    here = Path(__file__).parent
    # Other installed plugins cost start-up time, and some own --device or --ci.
    plugins = ["--disable-plugin-autoload", "-p", "xdist.plugin", "-p", "shark.plugin"]
    isolated = ["-c", os.devnull, f"--rootdir={here}", "--noconftest", "--assert=plain"]
    cache = ["-o", f"cache_dir={Path('.pytest_cache').absolute()}"]
    return int(pytest.main([str(here / "test_models.py"), *plugins, *isolated, *cache, *words]))
