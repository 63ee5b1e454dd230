"""`shark test`: pytest on the packaged test, whatever project the current folder belongs to."""

import os
from collections.abc import Sequence

import pytest


def main(words: Sequence[str]) -> int:
    # Other installed plugins cost start-up time, and some own --device or --ci.
    plugins = ["--disable-plugin-autoload", "-pxdist.plugin", "-pshark.plugin"]
    plugins += ["-pno:unraisableexception"]  # it searches for garbage at exit
    isolated = [f"--config-file={os.devnull}", "--rootdir=.", "--noconftest", "--assert=plain"]
    isolated += ["--no-header"]  # it would only show the above
    # By module name, which holds on a worker that has the suite installed elsewhere.
    return int(pytest.main(["--pyargs", "shark.plugin.test_models", *plugins, *isolated, *words]))
