"""What was written against each release keeps working, and what it stored opens whole."""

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
from shark.store.cache import Cache
from shark.store.modules import SharedModules
from shark.system.journal import Journal
from tests.programs import BF16
from tests.release import interface
from tests.suite import options_of

first_release = pytest.mark.parametrize("samples", ["d3a6cf2"], indirect=True)
second_release = pytest.mark.parametrize("samples", ["acbca88"], indirect=True)


@pytest.fixture(params=["d3a6cf2", "acbca88"])
def samples(request):
    return Path(__file__).with_name(request.param)


@pytest.fixture
def released(samples):
    return json.loads((samples / "interface.json").read_text())


@pytest.fixture
def user(suite, samples, monkeypatch):
    """A user's folder as the release left it, on a machine that has no framework."""
    shutil.copytree(samples, suite.root, dirs_exist_ok=True)
    monkeypatch.setattr("shark.system.packages.version", lambda name: None)
    return suite


def lines(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def holds(new, old):
    """Whether stored data has all that it had. Fields may have been added."""
    if isinstance(old, dict):
        # A timing's `p` was Welch's, and a gate, which did not use that test, always gave 1.
        fields = {key: value for key, value in old.items() if (key, value) != ("p", 1)}
        return all(key in new and holds(new[key], value) for key, value in fields.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_the_control_sees_a_lost_or_changed_field():
    assert holds({"a": [{"b": 1, "c": 2}]}, {"a": [{"b": 1}]})
    assert not holds({"a": [{"c": 2}]}, {"a": [{"b": 1}]})
    assert not holds({"a": [{"b": 2}]}, {"a": [{"b": 1}]})


@pytest.mark.slow
def test_every_command_keeps_its_options(released):
    now = interface.commands()
    assert len(released["commands"]) >= 18
    for command, options in released["commands"].items():
        assert set(options) - {"--"} <= options_of(command), command
        shown = {name.replace("_", "-") for name in now[command]}
        assert {name.replace("_", "-") for name in options} <= shown, command


def test_the_plugin_keeps_its_options(suite, released):
    assert "--tank_url" in released["plugin"]
    assert set(released["plugin"]) <= set(interface.plugin_options())


def test_the_python_api_keeps_its_names_and_arguments(released):
    assert all(hasattr(shark, name) for name in released["exports"])
    assert issubclass(shark.CheckFailed, AssertionError)
    assert issubclass(shark.CheckFailed, shark.SharkError)
    fields = released["result_fields"]
    assert interface.result_fields()[: len(fields)] == fields
    for name, now in interface.signatures().items():
        before = released["signatures"][name]
        assert [each for each in now if each in before] == before
        added = [each for each in now if each not in before and each[1] != "VAR_KEYWORD"]
        assert all(kind == "KEYWORD_ONLY" and "empty" not in default for _, kind, default in added)


@pytest.mark.slow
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
def test_another_projects_pytest_with_the_released_tank(user, samples):
    (user.root / "pyproject.toml").write_text(
        '[tool.pytest.ini_options]\naddopts = "-p shark.plugin"'
    )
    (user.root / "test_mine.py").write_text("def test_module(case, check):\n    check(case)\n")
    shutil.rmtree(user.cache / "entries")
    words = ["-m", "run", "--device", "cpu", "-k", "static", *user.options()]
    ran = subprocess.run([sys.executable, "-m", "pytest", *words], capture_output=True, text=True)
    assert ran.returncode == 0 and "1 passed" in ran.stdout and "1 xfailed" in ran.stdout
    before = {line["id"]: line for line in lines(samples / "results")}
    for line in lines(user.root / "shark_results"):
        assert line.keys() >= before[line["id"]].keys()
        for field in ("outcome", "entry", "flags", "atol"):
            assert line[field] == before[line["id"]][field]


def test_the_tank_is_listed_and_can_be_published_again(user, samples):
    [dated] = (path.name for path in user.tank.glob(f"*_{samples.name}"))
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


def test_results_are_merged_whole(user, samples):
    assert user.shark("merge", "results", "-o", "merged").status == 0
    assert holds(lines(user.root / "merged"), lines(samples / "results"))
    old, new = (json.loads(Path(x, "run.json").read_text()) for x in ("results", "merged"))
    assert holds(new, old)
    old, new = (
        list(csv.reader(Path(x, "bench_results.csv").read_text().splitlines()))
        for x in ("results", "merged")
    )
    assert [row[: len(old[0])] for row in new] == old
    assert msgspec.convert(lines(samples / "results")[0], shark.CaseResult).timing("onnx")


def test_uploads_are_compared_reported_and_added_to(user, samples):
    [first] = user.root.glob(f"uploads/*_{samples.name}")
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


@first_release
@pytest.mark.slow
def test_a_mismatch_with_the_first_releases_goldens_says_how_to_rebuild_them(user):
    assert [user.case(name).outcome for name in ("right", "known")] == ["passed", "xfailed"]
    user.list.write_text(user.list.read_text().replace("bf16,compare", "bf16,False"))
    result = user.case("known")
    assert result.cause == "setup" and "shark build --force known" in result.message


@second_release
def test_marks_and_entries_made_from_mlir(user):
    user.list, user.url = user.root / "more.csv", "night_tank"
    results = [user.case(name) for name in ("pair", "hard", "rounded")]
    assert [x.outcome for x in results] == ["passed", "xfailed", "xfailed"]
    published = json.loads(Path("night_tank/latest/snapshot.json").read_text())["entries"]
    assert {x.entry for x in results} == set(published.values())
    assert {x.function for x in results[0].accuracy} == {"square", "double"}
    user.wrap("iree-compile", "kill -SEGV $$")
    assert "stands for another failure" in user.case("hard").message


@second_release
def test_a_shared_module_is_taken(user):
    [pointer] = user.root.glob("modules/modules/*.json")
    shared = SharedModules("modules", writing=False)
    (folder := user.root / "fetched").mkdir()
    assert shared.fetch(pointer.stem, folder, Cache(user.cache), Journal()).sha256


@second_release
def test_a_gate_is_merged_whole(user):
    before = json.loads(Path("gate/gate.json").read_text())
    user.shark("merge", "gate", "-o", "merged")
    after = json.loads(Path("merged/gate.json").read_text())
    assert holds(after["cases"], before["cases"]) and holds(after["base"], before["base"])
    assert holds(lines(user.root / "merged/new"), lines(user.root / "gate/new"))


@second_release
def test_nights_are_compared_and_shown(user):
    compared = user.shark("compare", "nights", "nights", "--json=now.json")
    before, now = (json.loads(Path(x).read_text()) for x in ("changes.json", "now.json"))
    assert compared.status == 1 and "warning" not in compared.output
    [was], [failure] = before["new_failures"], now["new_failures"]
    assert failure["message"].startswith(was.pop("message")) and holds(failure, was)
    assert now.keys() >= before.keys()
    reported = user.shark("report", "nights", "-o", "site").output
    assert "(runs: 3)" in reported and "warning" not in reported
    assert len([*user.root.glob("site/**/reduced-*.zip")]) == 1


@second_release
@pytest.mark.slow
def test_a_night_follows_the_releases_nights(user):
    places = ["--models=more.csv", "--tank_url=night_tank", "--upload_url=nights", "--budget=1"]
    tests = ["--device=cpu", "--engines=shark_iree_c", "--num_iterations=2"]
    words = [*places, f"--local_tank_cache={user.cache}", "--threshold=1000", "--ci_sha=4444444"]
    ran = user.shark("nightly", *words, "--", *tests, options=False)
    assert ran.status == 0 and "is skipped" not in ran.output, ran.output
    [verdict] = user.root.glob("nights/*_4444444/verdict.json")
    timed = json.loads(verdict.read_text())["cases"]["pair_mlir_static_cpu"]
    assert timed["against_base"]["reference"]["commit"] in ("2222222", "3333333")


@second_release
@pytest.mark.slow
@pytest.mark.parametrize("name", ["hard_mlir_static_cpu", "rounded_onnx_static_cpu"])
def test_a_reproducer_is_reduced(user, name):
    against = ["--against=None"] if name.startswith("rounded") else []
    ran = user.shark("reduce", f"reproducers/{name}", "--budget=1", "-o", "small", *against)
    assert ran.status == 0 and Path("small/repro.sh").exists(), ran.output


def test_a_run_takes_the_place_of_the_releases_results(user):
    Path("results/notes.txt").write_text("mine")
    assert user.shark("check", "right", "--results_dir=results").status == 0
    names = {path.name for path in Path("results").glob("[!.]*")}
    assert names == {"run.json", "results.jsonl", "notes.txt"}
