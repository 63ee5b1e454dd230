"""What was written against release d3a6cf2 keeps working, and what it stored opens whole."""

import csv
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

import shark
from tests.programs import BF16
from tests.release import interface

SAMPLES = Path(__file__).with_name("d3a6cf2")
RELEASED = json.loads((SAMPLES / "interface.json").read_text())


@pytest.fixture
def user(suite, monkeypatch):
    """A user's folder as the release left it, on a machine that has no framework."""
    shutil.copytree(SAMPLES, suite.root, dirs_exist_ok=True)
    monkeypatch.setattr("shark.system.packages.version", lambda name: None)
    return suite


def lines(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def holds(new, old):
    """Whether stored data has all that it had. Fields may have been added."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_the_control_sees_a_lost_or_changed_field():
    assert holds({"a": [{"b": 1, "c": 2}]}, {"a": [{"b": 1}]})
    assert not holds({"a": [{"c": 2}]}, {"a": [{"b": 1}]})
    assert not holds({"a": [{"b": 2}]}, {"a": [{"b": 1}]})


def test_every_command_keeps_its_options():
    now = interface.commands()
    assert len(RELEASED["commands"]) == 18
    for command, options in RELEASED["commands"].items():
        assert set(options) <= set(now[command]), command


def test_the_plugin_keeps_its_options(suite):
    assert "--tank_url" in RELEASED["plugin"]
    assert set(RELEASED["plugin"]) <= set(interface.plugin_options())


def test_the_python_api_keeps_its_names_and_arguments():
    assert all(hasattr(shark, name) for name in RELEASED["exports"])
    assert issubclass(shark.CheckFailed, AssertionError)
    assert issubclass(shark.CheckFailed, shark.SharkError)
    fields = RELEASED["result_fields"]
    assert interface.result_fields()[: len(fields)] == fields
    for name, now in interface.signatures().items():
        before = RELEASED["signatures"][name]
        assert [each for each in now if each in before] == before
        added = [each for each in now if each not in before]
        assert all(kind == "KEYWORD_ONLY" and "empty" not in default for _, kind, default in added)


def test_a_program_that_uses_the_python_api(user):
    [result, _] = shark.check("gram.onnx", inputs="batch=2/3", cache=_as_adhoc(user))
    assert isinstance(result, shark.CaseResult) and not result.red
    assert result.label == "gram.onnx (onnx, static, cpu)" and result.accuracy[0].max_error < 1e-5
    model = shark.compile("gram.onnx", inputs="batch=2/3", dynamic=True, cache=user.cache)
    x = np.ones((3, 4), np.float32)
    assert isinstance(model, shark.CompiledModel)
    np.testing.assert_allclose(model(x), x.T @ x, atol=1e-5)


def _as_adhoc(user):
    """The API names a model after its file, and so finds the release's entry under that name."""
    built = user.cache / "entries/built"
    shutil.copytree(built / "right_onnx", built / "gram.onnx_onnx")
    return user.cache


@pytest.mark.slow
def test_another_projects_pytest_with_the_released_tank(user):
    (user.root / "pyproject.toml").write_text(
        '[tool.pytest.ini_options]\naddopts = "-p shark.plugin"'
    )
    (user.root / "test_mine.py").write_text("def test_module(case, check):\n    check(case)\n")
    shutil.rmtree(user.cache / "entries")
    words = ["-m", "run", "--device", "cpu", "-k", "static", *user.options()]
    ran = subprocess.run([sys.executable, "-m", "pytest", *words], capture_output=True, text=True)
    assert ran.returncode == 0 and "1 passed" in ran.stdout and "1 xfailed" in ran.stdout
    before = {line["id"]: line for line in lines(SAMPLES / "results")}
    for line in lines(user.root / "shark_results"):
        assert line.keys() >= before[line["id"]].keys()
        for field in ("outcome", "entry", "flags", "atol"):
            assert line[field] == before[line["id"]][field]


def test_the_tank_is_listed_and_can_be_published_again(user):
    [dated] = (path.name for path in user.tank.glob("*_d3a6cf2"))
    assert dated in user.shark("snapshots", "tank").output
    assert user.shark("publish", "copy", "-m", "run", "--results_dir=results").status == 0
    files = [sorted(x.name for x in (user.root / to).glob("files/*")) for to in ("tank", "copy")]
    assert files[0] == files[1]


def test_the_cache_gives_its_entries_and_modules(user):
    user.url = ""
    assert "3 entries" in user.shark("cache").output
    status = user.shark("status", "right", "--device=cuda", "--compile_only").output
    assert "the entry is up to date" in status
    # The samples were compiled by the x86-64 wheel in constraints.txt.
    assert "static cuda: the module is cached" in status or "compiler's build changed" in status
    assert user.case("right", shape="dynamic").outcome == "passed"


def test_the_cache_stands_in_for_a_tank_that_is_gone(user):
    # A tank's entries are filed under a digest of its place, which differs from the samples'.
    [fetched] = (x for x in user.cache.glob("entries/*") if x.name != "built")
    place = json.dumps([str(user.tank.resolve()), "latest"], separators=(",", ":"))
    fetched.rename(fetched.with_name(hashlib.sha256(place.encode()).hexdigest()[:16]))
    shutil.rmtree(user.tank)
    result = user.case("right")
    assert result.outcome == "passed" and "using cached entries" in result.warnings[0]


def test_results_are_merged_whole(user):
    assert user.shark("merge", "results", "-o", "merged").status == 0
    assert holds(lines(user.root / "merged"), lines(SAMPLES / "results"))
    old, new = (json.loads(Path(x, "run.json").read_text()) for x in ("results", "merged"))
    assert holds(new, old)
    old, new = (
        list(csv.reader(Path(x, "bench_results.csv").read_text().splitlines()))
        for x in ("results", "merged")
    )
    assert [row[: len(old[0])] for row in new] == old
    assert msgspec.convert(lines(SAMPLES / "results")[0], shark.CaseResult).timing("onnx")


def test_uploads_are_compared_reported_and_added_to(user):
    [first] = user.root.glob("uploads/*_d3a6cf2")
    compared = user.shark("compare", first, "results", "--json=changes.json")
    assert (
        compared.status == 0 and len(json.loads(Path("changes.json").read_text())["latency"]) == 2
    )
    assert user.shark("upload", "results", "--upload_url=uploads").status == 0
    index = json.loads(Path("uploads/runs.json").read_text())
    assert index["runs"] == [first.name, f"{first.name}.2"]
    assert "(runs: 2)" in user.shark("report", "uploads", "-o", "site").output
    assert json.loads(Path("site/verification.json").read_text())["green"] == 1


def test_a_saved_flag_set_is_applied(user):
    result = user.case("right", "--model_config_path=flags.json")
    assert result.outcome == "passed" and "--device_allocator=caching" in result.run_flags
    assert any("data-tiling" in flag for flag in result.flags)


def test_the_list_is_read_with_every_column(user):
    ran = user.shark("list", "full")
    marks = "cpu True; cuda dynamic:run; vulkan software:compare; rocm timeout"
    assert ran.status == 0 and marks in ran.output and "warning" not in ran.output


@pytest.mark.slow
def test_exit_codes(user):
    words = ["gram.onnx", "--inputs=batch=2/3"]
    _as_adhoc(user)
    user.url = ""
    assert user.shark("check", *words).status == 0
    assert user.shark("check", *words, f"--flags={' '.join(BF16)}").status == 1
    assert user.shark("check", *words, "--rtol=much").status == 2


def test_an_entry_with_the_releases_goldens_says_how_to_rebuild_it(user):
    result = user.case("right")
    assert result.outcome == "passed" and "shark build --force right" in result.warnings[0]
