"""A run writes and removes only its own files, and sends nothing that it was not asked to."""

import json
import subprocess
import sys

import pytest

from shark.errors import UsageError
from shark.system.outputs import OutputFolder
from tests.programs import UNCOMPILABLE

SECRET = "https://me:hunter2@127.0.0.1:9/tank?key=hunter2"


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("mine")
    return lambda: all((root / name).read_text() == "mine" for name in names)


@pytest.mark.slow
def test_results_in_the_users_own_folder(suite):
    suite.entry("hard", UNCOMPILABLE)
    suite.entry("m")
    intact = write(suite.root, "summary.md", "logs/train_run_1.log", "bench_results.csv")
    log = suite.root / suite.test(folder=".").result("hard")["log"]
    assert log.exists() and intact()
    assert suite.test("-k", "m_torch", folder=".").status == 0
    assert not log.exists() and intact()
    refused = suite.test("--benchmark", folder=".")
    assert refused.status == 4 and "bench_results.csv is not the suite's" in refused.output
    assert intact() and refused.run["green"]


@pytest.mark.parametrize("name", ["run.json", "results.jsonl"])
def test_a_file_of_the_users_with_a_name_that_the_run_needs(suite, name):
    suite.entry("m")
    intact = write(suite.root, name)
    ran = suite.shark("check", "m", "--results_dir=.")
    assert ran.status == 2 and f"{name} is not the suite's" in ran.output and intact()


def test_results_that_have_lost_their_ledger_are_still_replaced(suite):
    suite.entry("hard", UNCOMPILABLE)
    suite.entry("m")
    ran = suite.shark("check", "hard")
    log, intact = ran.folder / ran.result("hard")["log"], write(ran.folder, "summary.md")
    (ran.folder / ".shark_results").unlink()
    assert suite.shark("check", "m").status == 0 and intact() and not log.exists()


@pytest.mark.slow
def test_the_last_results_outlive_a_mistyped_k_and_a_check(suite):
    suite.entry("m")
    suite.entry("other")
    before = suite.test("-k", "m_torch").run
    for words in ([], ["--shard=1/2"]):
        mistyped = suite.test("-k", "m_troch", *words)
        assert mistyped.status == 5 and "nothing was checked" in mistyped.output
    assert suite.shark("check", "other").run["selected"] != before["selected"]
    assert json.loads((suite.root / "shark_results/run.json").read_text()) == before


def test_a_ledger_reaches_nothing_outside_its_folder(tmp_path):
    intact = write(tmp_path, "above", "elsewhere/file")
    out = OutputFolder(tmp_path / "out", "test")
    out.write("own", b"")
    (tmp_path / "out/link").symlink_to(tmp_path / "elsewhere")
    with (tmp_path / "out/.shark_test").open("a") as ledger:
        ledger.write(f'"../above"\n"link/file"\n"{tmp_path}/above"\n"cut sho')
    out.clear()
    assert intact() and not (tmp_path / "out/own").exists()


def test_a_refused_replacement_keeps_both_sets_of_files(tmp_path):
    out = OutputFolder(tmp_path / "out", "test")
    out.write("earlier", b"")
    intact = write(tmp_path, "out/b", "staged/a", "staged/b")
    with pytest.raises(UsageError, match="b is not the suite's"):
        out.replace_with(tmp_path / "staged")
    assert intact() and out.own() == ["earlier"]


@pytest.mark.slow
def test_the_variable_alone_uploads_nothing(suite, monkeypatch):
    suite.entry("m")
    monkeypatch.setenv("SHARK_UPLOAD_URL", str(uploads := suite.root / "uploads"))
    assert suite.test("--ci_sha=abc").status == 0 and not uploads.exists()
    assert suite.test("--ci_sha=abc", "--ci").status == 0 and [*uploads.glob("*_abc/run.json")]


@pytest.mark.parametrize(
    "words",
    [
        [f"--tank_ulr={SECRET}"],
        ["--tank_ulr", SECRET],
        [f"--models={SECRET}"],
        ["--device", SECRET],
    ],
)
@pytest.mark.slow
def test_a_misplaced_url_is_repeated_without_its_password(suite, words):
    suite.entry("m")
    plain = [sys.executable, "-m", "pytest", "-pshark.plugin", *words]
    by_pytest = subprocess.run(plain, capture_output=True, text=True)
    for said in (by_pytest.stdout + by_pytest.stderr, suite.shark("check", "m", *words).output):
        assert "127.0.0.1:9/tank" in said and "hunter2" not in said
