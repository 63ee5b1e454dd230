"""Reading tanks: over HTTP with faults, and from buckets."""

import io
import os
import random
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from shark.errors import UsageError
from shark.store import plain
from shark.store.cache import Cache
from shark.store.remote import Remote, Unreachable
from tests.programs import X, binary, make_entry
from tests.servers import free_port
from tests.suite import linux_only, wait_for

SQUARE = {"mlir": binary("arith.mulf"), "reference": np.square}


def gets(server, word):
    return [path for method, path in server.requests if method == "GET" and word in path]


@pytest.mark.parametrize("kind", ["gs", "s3", "http"])
def test_a_plain_tank_in_a_store(suite, bucket, kind):
    folder = suite.plain("org/m")
    remote = Remote(url := bucket(kind), writing=True)
    for file in folder.iterdir():
        remote.upload(file, f"{folder.name}/{file.name}")
    suite.url = url
    assert suite.case("org/m").outcome == "passed"
    assert suite.case("org/m", shape="dynamic").outcome == "skipped"


@pytest.mark.slow
def test_four_workers_fetch_one_model_once(suite, web):
    suite.entry("wanted", dynamic=binary(kind="?xf32"), padding=100_000)
    suite.entry("other")
    ran = suite.test("-n4", "-k", "wanted", "--device=cpu,local-sync")
    assert [x["outcome"] for x in ran.results] == ["passed"] * 4
    assert len(gets(web, "weights.irpa")) == len(gets(web, "static.mlir")) == 1
    assert not gets(web, "other")


def test_only_what_the_case_needs_is_fetched(suite, web):
    suite.entry("m", dynamic=binary(kind="?xf32"))
    assert suite.case("m").outcome == "passed"
    assert not gets(web, "/dynamic")
    web.requests.clear()
    assert suite.case("m").outcome == "passed"
    assert not gets(web, ".bin") and not gets(web, "static.mlir")


def test_a_dropped_connection_leaves_nothing_and_a_rerun_fetches_again(suite, web):
    suite.entry("m", padding=100_000, cells={"xfail_cpu": "True"})
    web.fault = lambda request: "weights" in request.path and not request.send_half()
    result = suite.case("m")
    assert (result.outcome, result.stage) == ("failed", "fetch")
    assert len(gets(web, "weights")) == 3 and not list(suite.cache.rglob("*.irpa"))
    web.fault = lambda request: False
    assert suite.case("m").reached == "compare"


def test_a_passing_server_error_is_retried(suite, web):
    suite.entry("m")
    errors = iter([True])
    web.fault = lambda x: "static.mlir" in x.path and next(errors, False) and not x.send_error(503)
    assert suite.case("m").outcome == "passed"


@pytest.mark.slow
def test_a_slow_download_has_a_deadline_of_its_own(suite, web):
    suite.entry("m")
    web.fault = lambda request: "static.mlir" in request.path and time.sleep(1.2)
    result = suite.case("m", "--stage_timeout=0.5")
    assert (result.stage, result.cause) == ("fetch", "timeout")
    # Together they pass the deadline, and each has seconds to spare for a busy machine.
    suite.wrap("iree-compile", 'case "$*" in *" -o "*) sleep 4 ;; esac; exec "$REAL" "$@"')
    web.fault = lambda request: "static.mlir" in request.path and time.sleep(4)
    result = suite.case("m", "--stage_timeout=7.5")
    assert result.outcome == "passed", result.message
    assert result.seconds["fetch"] + result.seconds["compile"] > 7.5


def test_a_file_that_does_not_match_its_manifest_is_refused(suite):
    suite.entry("m")
    (suite.tank / "m_torch/static0_golden.bin").write_bytes(bytes(16))
    result = suite.case("m")
    assert result.stage == "fetch" and "does not match its checksum" in result.message
    assert not list(suite.cache.rglob("*.bin"))


@pytest.mark.parametrize("served", [False, True])
def test_a_newer_entry_in_the_tank_replaces_the_cached_one(suite, request, served):
    if served:
        request.getfixturevalue("web")
    suite.entry("m")
    assert suite.case("m").outcome == "passed"
    wrong = suite.entry("m", reference=np.square)
    assert "fetch, then compile: the tank differs" in suite.shark("status").output
    result = suite.case("m")
    assert (result.entry, result.stage) == (wrong.digest, "compare")
    right = suite.entry("m", **SQUARE)
    result = suite.case("m")
    assert (result.entry, result.outcome, result.warnings) == (right.digest, "passed", ())


def test_an_entry_that_has_left_the_tank_is_not_checked_from_the_cache(suite):
    suite.entry("m")
    assert suite.case("m").outcome == "passed"
    shutil.rmtree(suite.tank / "m_torch")
    assert "no entry for m" in suite.case("m").message


def test_new_plain_goldens_behind_the_same_hash_and_size_are_seen(suite, web):
    suite.plain("m")
    assert suite.case("m").outcome == "passed"
    suite.plain("m", goldens=[3 * X])
    assert suite.case("m").stage == "compare"


@pytest.mark.parametrize("command", ["fetch", "build", "coverage"])
@pytest.mark.slow
def test_more_rows_than_the_process_has_descriptors(suite, command):
    for number in range(80):
        suite.entry(f"m{number}")
    limited = 'ulimit -n 64; exec "$@"'
    words = ["sh", "-c", limited, "sh", sys.executable, "-m", "shark", command, *suite.options()]
    ran = subprocess.run(words, capture_output=True, text=True)
    assert ran.returncode == 0 and "Too many" not in ran.stderr, ran.stderr[-500:]
    assert "m79" in ran.stdout


def test_fetch_says_when_the_cache_cannot_keep_what_it_fetched(suite):
    for name in "ab":
        suite.entry(name, padding=100_000)
    ran = suite.shark("fetch", "--cache_limit=150k")
    assert ran.status != 0 and "raise --cache_limit" in ran.output


@pytest.mark.slow
def test_an_unreachable_tank_costs_one_warning_and_one_wait(suite, web):
    for name in "abc":
        suite.entry(name)
    assert suite.shark("fetch").status == 0
    web.requests.clear()
    web.fault = lambda request: not request.send_error(503)
    ran = suite.test("-k", "static")
    assert ran.status == 0 and ran.output.count("is unreachable") == 1
    assert len(web.requests) == 3
    assert suite.shark("fetch").status == 1


def test_two_tanks_never_share_an_entry(suite):
    suite.entry("m")
    assert suite.case("m").outcome == "passed"
    suite.tank = suite.root / "second"
    suite.url = str(suite.tank)
    suite.entry("m", goldens=[3 * X])
    assert suite.case("m").stage == "compare"


def test_an_entry_for_another_source_is_not_this_rows(suite):
    suite.entry("m", cells={"inputs": "x:f32[8]"})
    result = suite.case("m")
    assert result.stage == "fetch" and "is not this row's" in result.message


@pytest.mark.slow
def test_credentials_appear_nowhere(suite, web):
    suite.entry("m")
    suite.row("absent")
    for port in (web.server_port, free_port()):
        suite.url = f"http://user:hunter2@127.0.0.1:{port}?token=hunter2"
        ran = suite.test("-k", "static", "--tb=long")
        assert ran.result("m")["outcome"] == ("passed" if port == web.server_port else "failed")
        stored = [x.read_bytes() for x in suite.root.rglob("*") if x.is_file()]
        assert "hunter2" not in ran.output and not any(b"hunter2" in data for data in stored)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("static.mlir", "../../escape.mlir", "not the plain name"),
        ('"forward"', '"forward --output=@x"', "not a function's name"),
        ('"auto"', '"auto --iree-x"', "not a dialect"),
        ('"format": 3', '"format": 9', "has format 9"),
        ("{", " " * (17 << 20) + "{", "larger than"),
    ],
    ids=["path", "function", "dialect", "format", "size"],
)
def test_a_manifest_is_only_data(suite, old, new, words):
    suite.entry("m")
    path = suite.tank / "m_torch/manifest.json"
    path.write_text(path.read_text().replace(old, new, 1 if old == "{" else -1))
    result = suite.case("m")
    assert result.stage == "fetch" and words in result.message


def test_a_plain_entry_is_only_data(suite, monkeypatch):
    np.savez(suite.plain("pickled") / "inputs.npz", np.array([None]))
    assert "pickled objects" in suite.case("pickled").message
    np.savez_compressed(suite.plain("bomb") / "inputs.npz", np.zeros(1 << 20))
    monkeypatch.setattr(plain, "MAX_NPZ_BYTES", 1 << 20)
    assert "expands to more than" in suite.case("bomb").message


def test_a_damaged_plain_entry_is_refused(suite):
    (suite.plain("mlir") / "mlir_torch.mlir").write_text(binary("arith.mulf"))
    assert "hash.npy" in suite.case("mlir").message
    path = suite.plain("npz") / "golden_out.npz"
    path.write_bytes(path.read_bytes().replace((2 * X).tobytes(), X.tobytes()))
    assert zipfile.is_zipfile(io.BytesIO(path.read_bytes()))
    assert "Bad CRC" in suite.case("npz").message
    (suite.plain("part") / "inputs.npz").unlink()
    assert "it has no inputs.npz" in suite.case("part").message


@pytest.mark.slow
@pytest.mark.long
def test_a_downloader_killed_at_any_point_leaves_the_next_run_right(suite, web):
    made = [suite.entry(x, dynamic=binary(kind="?xf32"), padding=200_000) for x in ("a", "b")]
    assert suite.shark("fetch").status == 0
    points = len(web.requests)
    assert points >= 22
    chance, lock = random.Random(0), threading.Lock()
    for point in sorted(chance.sample(range(points), 22)):
        shutil.rmtree(suite.cache / "entries")
        seen, process = iter(range(points * 9)), suite.start("fetch", *suite.options())

        def kill(request, point=point, seen=seen, process=process):
            with lock:
                if next(seen) != point:
                    return False
            if "_torch/" in request.path and "latest" not in request.path:
                request.send_half()
                time.sleep(chance.uniform(0, 0.01))
            process.kill()
            return True

        web.fault = kill
        assert suite.finish(process).status == -9
        web.fault = lambda request: False
        for name, entry in zip("ab", made, strict=True):
            result = suite.case(name, shape=("static", "dynamic")[point % 2])
            assert (result.outcome, result.entry) == ("passed", entry.digest), point


def test_a_large_file_is_not_read_again_until_it_changes(tmp_path, monkeypatch):
    cache, path = Cache(tmp_path), tmp_path / "weights"
    path.write_bytes(bytes(1 << 20))
    first = cache.digest(path)
    with monkeypatch.context() as patch:
        patch.setattr("shark.store.cache.sha256_of", None)
        assert cache.digest(path) == first
    path.write_bytes(b"1" * (1 << 20))
    assert cache.digest(path) != first


def test_pruning_takes_the_least_recently_used_and_spares_what_is_in_use(suite):
    cache = Cache(suite.cache)
    a, b, c = (make_entry(suite.cache, name, padding=100_000).path for name in "abc")
    with ExitStack() as held:
        cache.hold(a, held)
    assert "removed 1 items" in suite.shark("cache", "--prune", "250k").output
    assert [x.exists() for x in (a, b, c)] == [True, False, True]
    with ExitStack() as held:
        cache.hold(c, held)
        assert "1 entries" in suite.shark("cache", "--prune", "0").output
    assert [x.exists() for x in (a, c)] == [False, True]


def test_the_cache_touches_nothing_but_its_own(suite):
    theirs = [suite.cache / x for x in ("tmp/mine", "modules/a/b", "releases/1.0")]
    for folder in theirs:
        folder.mkdir(parents=True)
        (folder / "file").write_text("precious")
        os.utime(folder, (0, 0))
    assert suite.shark("cache", "--prune", "0").status == 0
    assert all((folder / "file").exists() for folder in theirs)


def test_a_secret_with_a_slash_is_not_shown():
    with pytest.raises(UsageError, match=r"^s3://bucket/tank: give") as caught:
        Remote("s3://KEY:ab/cd@bucket/tank")
    assert "KEY" not in str(caught.value)
    assert Remote("http://127.0.0.1:1/a@b").label == "http://127.0.0.1:1/a@b"


def test_a_mistyped_snapshot_is_not_replaced_by_a_build(suite):
    suite.row("m", framework="onnx", source="m.onnx")
    result = suite.case("m", "--shark_prefix=2026-01-01_typo")
    assert result.stage == "fetch" and "2026-01-01_typo/snapshot.json" in result.message


def test_pruning_beside_a_running_test(suite):
    suite.entry("m")
    suite.wrap(
        "iree-run-module", 'touch at; until [ -e go ]; do sleep 0.02; done; exec "$REAL" "$@"'
    )
    process = suite.start_test("-k", "static")
    wait_for((suite.root / "at").exists)
    assert "removed 0 items" in suite.shark("cache", "--prune", "0").output
    (suite.root / "go").touch()
    assert suite.finish(process).status == 0


@pytest.mark.server
def test_an_outage_of_a_private_bucket_is_not_a_missing_file(web, bucket, monkeypatch):
    bucket("s3")
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    web.fault = lambda x: not x.send_error(501 if "Authorization" in x.headers else 403)
    with pytest.raises(Unreachable, match="cannot reach"):
        Remote("s3://private/tank").read("latest/snapshot.json", 99)


@linux_only
def test_a_full_disk_during_a_fetch_is_named_and_not_excused(suite, monkeypatch):
    suite.entry("m", cells={"xfail_cpu": "True"})
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", lambda *_: Path("/dev/full").write_bytes(b"x"))
        result = suite.case("m")
    assert (result.outcome, result.stage) == (
        "failed",
        "fetch",
    ) and "disk is full" in result.message
