"""Releases by their number, and builds that are kept for a later night."""

import dataclasses
import os
import shutil
import zipfile
from contextlib import ExitStack

import pytest

from shark.schema.changes import Toolchain
from shark.store import toolchains
from shark.store.cache import Cache
from shark.store.remote import Remote
from shark.system.journal import Journal
from shark.toolchain.tools import Tools
from tests.builds import build

_TOOLS = {
    "compiler": ["compiler/_mlir_libs/iree-compile"],
    "runtime": ["_runtime_libs/iree-run-module", "_runtime_libs/iree-benchmark-module"],
}


@pytest.fixture
def release(suite, monkeypatch):
    """Wheels of a release 9.9.9, in a folder that is all that pip may look at."""
    for part, tools in _TOOLS.items():
        name = f"iree_base_{part}-9.9.9"
        files = {
            f"{name}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: iree-base-{part}\n"
            "Version: 9.9.9\n",
            f"{name}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            f"{name}.dist-info/RECORD": "",
        }
        for tool in tools:
            real = Tools().path(tool.rpartition("/")[2])
            files[f"iree/{tool}"] = f"""#!/bin/sh\nexec '{real}' "$@"\n"""
        with zipfile.ZipFile(suite.root / f"{name}-py3-none-any.whl", "w") as wheel:
            for file, text in files.items():
                member = zipfile.ZipInfo(file)
                member.external_attr = 0o100755 << 16
                wheel.writestr(member, text)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(suite.root))
    monkeypatch.delenv("PIP_CONSTRAINT", raising=False)
    return "9.9.9"


def restore(suite, toolchain):
    with ExitStack() as held:
        remote, cache = Remote(suite.url), Cache(suite.cache)
        return toolchains.restore(toolchain, remote, cache, Journal(), held)


@pytest.mark.slow
def test_iree_dir_takes_a_release_which_is_kept_by_its_number(suite, release):
    suite.entry("m")
    ran, folder = suite.test(f"--iree_dir={release}"), suite.cache / "releases" / release
    assert ran.status == 0 and all(str(folder) in x for x in ran.result("m")["commands"]), (
        ran.output
    )
    assert str(folder) in suite.shark("doctor", f"--iree_dir={release}").output
    ran = suite.shark("check", "m", "--iree_dir=9.9.8")
    assert ran.status == 2 and "IREE 9.9.8: it cannot be installed" in ran.output

    toolchain = toolchains.identify(Tools(folder), Cache(suite.cache))
    toolchains.keep(Tools(folder), toolchain, Remote(suite.url, writing=True), Cache(suite.cache))
    assert toolchain.release == release and not (suite.tank / "toolchains").exists()
    shutil.rmtree(folder)
    assert restore(suite, toolchain) == folder
    with pytest.raises(toolchains.Lost, match="not those that were used"):
        restore(suite, dataclasses.replace(toolchain, compiler="another"))


@pytest.mark.slow
def test_a_kept_build_that_was_replaced_is_refused(suite):
    cache, remote, kept = Cache(suite.cache), Remote(suite.url, writing=True), []
    for name in ("one", "other"):
        tools = Tools(build(suite, name))
        toolchain = toolchains.identify(tools, cache)
        toolchains.keep(tools, toolchain, remote, cache)
        kept.append((toolchain, max(suite.tank.glob("toolchains/*"), key=os.path.getmtime)))
    (one, first), (other, second) = kept
    assert one.same_runtime(other) and not one.same_build(other) and not one.release
    shutil.copyfile(first, second)
    assert "# one" in Tools(restore(suite, one)).path("iree-compile").read_text()
    with pytest.raises(toolchains.Lost, match="not those that were used"):
        restore(suite, other)


@pytest.mark.parametrize("number", ["9.9.9 ; x", "../../tools", "9.9.9 @ file:///x.whl", "9.*"])
def test_a_stored_release_that_is_no_number_does_not_reach_pip(suite, release, number):
    (suite.root / "tools").mkdir()
    with pytest.raises(toolchains.Lost, match="no release's number"):
        restore(suite, Toolchain("", "x", "y", number))


def test_only_builds_that_are_known_or_old_and_not_needed_are_removed(suite):
    needed, released, under_way, orphan = (Toolchain("", name, "y") for name in "abcd")
    paths = [suite.tank / toolchains._name(x) for x in (needed, released, under_way, orphan)]
    paths.append(suite.tank / "toolchains/mine.zip")
    paths[0].parent.mkdir()
    for path in paths:
        path.touch()
    for path in (paths[0], *paths[3:]):
        os.utime(path, (0, 0))
    toolchains.prune(Remote(suite.url, writing=True), [needed], [needed, released])
    assert [path.exists() for path in paths] == [True, False, True, False, True]
