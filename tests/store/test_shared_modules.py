"""Compiled modules that machines share, and a cache that does not grow without end."""

import json
import shutil

import pytest

from shark.store.cache import Cache
from tests.programs import UNCOMPILABLE, X, binary, make_entry


def another_machine(suite):
    for kind in ("modules", "entries"):
        shutil.rmtree(suite.cache / kind)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["folder", "gs"])
def test_a_second_machine_compiles_nothing_and_still_compares(suite, bucket, kind):
    suite.entry("right")
    suite.entry("wrong", goldens=[3 * X])
    suite.entry("rejected", UNCOMPILABLE)
    compiles, shared = suite.spy("iree-compile"), f"--module_cache_url={bucket(kind)}"
    names = ("right", "wrong", "rejected")
    first = [suite.case(name, shared, "--module_cache_write") for name in names]
    before = len(compiles())
    another_machine(suite)
    second = [suite.case(name, shared, "--dispatch_benchmarks=All") for name in names]
    assert len(compiles()) == before >= 3
    assert [x.stage for x in first] == [x.stage for x in second] == [None, "compare", "compile"]
    assert second[0].module == first[0].module and second[0].profile.dispatches
    assert second[0].compile.shared and not first[0].compile.shared and not second[0].warnings
    another_machine(suite)
    assert not suite.case("right").compile.cached  # it is opt-in


@pytest.mark.slow
def test_the_store_is_read_only_unless_asked_and_damage_costs_a_compile(suite):
    suite.entry("m")
    (store := suite.root / "shared").mkdir()
    shared = f"--module_cache_url={store}"
    assert suite.case("m", shared).outcome == "passed" and not list(store.iterdir())
    suite.case("m", shared, "--module_cache_write")
    [archive] = store.glob("modules/*.zip")
    archive.write_bytes(archive.read_bytes()[::-1])
    another_machine(suite)
    result = suite.case("m", shared, "--module_cache_write")
    assert not result.red and not result.compile.cached and "digest" in result.warnings[0]
    another_machine(suite)
    assert suite.case("m", shared).compile.shared
    another_machine(suite)
    assert "no such folder" in suite.case("m", f"{shared}-typo").warnings[0]


@pytest.mark.slow
def test_a_module_for_another_cpu_or_under_another_key_is_not_taken(suite, monkeypatch):
    suite.entry("m")
    words = ["--module_cache_url=shared", "--module_cache_write"]
    suite.case("m", *words)
    [ours] = suite.root.glob("shared/modules/*.json")
    monkeypatch.setattr("shark.system.machine.cpu", lambda: {"flags": "other"})
    assert not suite.case("m", *words).compile.cached
    [theirs] = set(suite.root.glob("shared/modules/*.json")) - {ours}
    assert json.loads(theirs.read_text())["format"] == 1
    shutil.copyfile(ours, theirs)
    another_machine(suite)
    assert "holds another module" in suite.case("m", *words).warnings[0]


def test_snapshots_share_an_entry_and_each_knows_its_own(suite):
    suite.row("m")
    old, new = (
        make_entry(suite.root, "m", x, reference=f)
        for x, f in [(binary(), lambda x: 2 * x), (binary("arith.mulf"), lambda x: x * x)]
    )
    nights = {"2026-01-01_a": old, "2026-01-02_a": old, "2026-01-03_a": new}
    for name, entry in nights.items():
        suite.snapshot(suite.url, name, entry)
        result = suite.case("m", f"--shark_prefix={name}")
        assert (result.entry, result.warnings) == (entry.digest, ())
    assert len(list(suite.cache.glob("entries/*/*/*/manifest.json"))) == 2
    shutil.rmtree(suite.tank)
    for name, entry in nights.items():
        assert suite.case("m", f"--shark_prefix={name}").entry == entry.digest
    assert suite.case("m").stage == "fetch"  # latest was never fetched


def test_the_cache_keeps_to_its_limit(suite):
    for name in "ab":
        suite.entry(name, padding=300_000)
        assert suite.case(name, "--cache_limit=500k").outcome == "passed"
    assert [path.parts[-3] for path in suite.cache.glob("entries/*/*/*/*.irpa")] == ["b_torch"]
    assert sum(item.size for item in Cache(suite.cache).contents()) <= 500_000
