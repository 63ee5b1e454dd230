"""The nightly sequence."""

import pytest

from shark.hunt import search
from shark.runs import archive, attachments
from shark.store import snapshots
from shark.store.remote import Remote
from tests import stored_runs
from tests.programs import BF16, matmuls, rotation
from tests.stored_runs import result


def test_three_nights(suite, bucket):
    x = rotation(16)
    tank, results = bucket("gs"), bucket("gs")
    suite.entry("m", matmuls(16, 1), [x], [x @ x])
    assert suite.shark("publish", tank, "--ci_sha=seed", "--force_latest").status == 0
    suite.url = tank

    def night(sha, *words):
        places = [
            f"--tank_url={tank}",
            f"--upload_url={results}",
            f"--local_tank_cache={suite.cache}",
        ]
        # One process is too few for a verdict on latency, which a busy test machine would upset.
        rest = ["--device=cpu", "--num_iterations=1", *words]
        ran = suite.shark("nightly", f"--ci_sha={sha}", *places, "--", *rest, options=False)
        return ran.status, snapshots.read_snapshot(Remote(tank), "latest").name[11:]

    assert night("aaaaaaa") == (0, "aaaaaaa")
    suite.wrap("iree-compile", f'exec "$REAL" "$@" {" ".join(BF16)}')
    assert night("bbbbbbb", f"--iree_dir={suite.tools}") == (1, "aaaaaaa")
    assert "New failures" in (suite.root / "shark_nightly/results/summary.md").read_text()
    assert night("ccccccc") == (0, "ccccccc")
    stored = archive.find_runs([results])
    assert [(x.name[11:], x.run.green) for x in stored] == [
        *(("aaaaaaa", True), ("bbbbbbb", False), ("ccccccc", True))
    ]
    assert "repro.sh" in Remote(results).list("bbbbbbb/m_torch_static_cpu")


def test_a_lost_shard_is_uploaded_red_and_latest_stays(suite, bucket):
    suite.entry("a")
    suite.entry("b")
    assert suite.shark("nightly", "--open", "--ci_sha=abc").status == 0
    name = (suite.root / "shark_nightly/snapshot").read_text().strip()
    assert suite.test("--shard=1/2", f"--shark_prefix={name}", "--ci_sha=abc").status == 0
    words = [f"--snapshot={name}", f"--upload_url={(url := bucket('folder'))}"]
    ran = suite.shark("nightly", *words, "--close", "shark_results")
    assert ran.status == 1 and "shard 2/2 is missing" in ran.output
    assert not (suite.tank / "latest").exists() and not archive.find_runs([url])[0].run.green


def test_a_night_takes_an_expression_of_tags(suite):
    for name, tags in {"a": "small", "b": "small jax", "c": "large"}.items():
        suite.entry(name, cells={"tags": tags})
    ran = suite.shark("nightly", "--open", "-m", "small and not jax")
    assert ran.status == 0 and "entries: 1," in ran.output
    words = ["--run", "-m", "small and not jax", "--", "--device=cpu", "--compile_only"]
    ran = suite.shark("nightly", *words)
    ran.folder = suite.root / "shark_nightly/part"
    assert {each["model"] for each in ran.results} == {"a"}, ran.output


def test_a_store_that_cannot_be_locked_is_refused_before_the_night_starts(suite, web):
    suite.entry("m")
    web.conditions, suite.url = (), str(suite.tank)
    ran = suite.shark("nightly", f"--upload_url={web.url}/runs")
    assert ran.status == 2 and "--single_writer" in ran.output
    assert not (suite.root / "shark_nightly").exists() and not (suite.tank / "files").exists()
    part = stored_runs.write(suite.root / "part", [result("m")])
    words = [f"--upload_url={web.url}/runs", "--single_writer"]
    assert suite.shark("nightly", *words, "--close", part).status == 0
    assert suite.shark("accept", *words).status == 0


def test_a_hunt_that_fails_and_lost_architectures_leave_the_night_green(suite):
    suite.row("m", source="config:bert")
    (suite.tank / "found").mkdir()
    (suite.tank / "found/hunt.json").write_text("damaged")
    part = stored_runs.write(suite.root / "part", [result("m")])
    words = ["--upload_url=runs", "--hunt_budget=1", "--architectures=lost", "--close", part]
    assert suite.shark("nightly", *words).status == 0
    [night] = (suite.root / "runs").glob("20*")
    assert (night / "summary.md").read_text().count("- it failed") == 2
    assert not (night / attachments.HUNT).exists()


@pytest.mark.slow
def test_a_nights_hunt_lists_a_new_cause_once_and_the_night_stays_green(suite, monkeypatch):
    pytest.importorskip("onnx")
    suite.row("m", source="config:bert")
    suite.wrap("iree-compile", 'echo "LLVM ERROR: planted" >&2; kill -ABRT $$')
    part = stored_runs.write(suite.root / "part", [result("m")])
    one_program = search.Options(frameworks=["onnx"], programs=1, seed=1)
    monkeypatch.setattr(search, "Options", lambda **_: one_program)

    def night(name):
        words = ["--upload_url=runs", "--hunt_budget=60", "--close", part]
        assert suite.shark("nightly", *words, "--", f"--iree_dir={suite.tools}").status == 0
        stored = archive.find_runs(["runs"])[-1]
        summary = (suite.root / "runs" / stored.name / "summary.md").read_text()
        return attachments.unpack_hunt(stored, suite.root / name), summary

    hunt, summary = night("first")
    [name] = hunt.last.new
    assert f"- new: {name}, crash" in summary
    assert (suite.root / "first" / hunt.causes[name].report / "README.md").exists()
    assert list(suite.root.glob("shark_nightly/site/works/*.zip"))
    hunt, summary = night("second")
    assert list(hunt.causes) == [name] and "new causes: 0" in summary


def test_a_dated_run_is_never_overwritten_and_is_found_without_listings(suite, bucket):
    url, folder = bucket("http"), stored_runs.write(suite.root / "run", [result("m")])
    (folder / ".env").write_text("not a result")
    assert [suite.shark("upload", folder, f"--upload_url={url}").status for _ in "12"] == [0, 0]
    assert not list(suite.tank.rglob(".env"))
    names = [each.name for each in archive.find_runs([url])]
    assert names == ["2026-01-01_abcdef1", "2026-01-01_abcdef1.2"]
