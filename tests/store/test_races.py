"""Nothing is lost when two writers meet. benchmarks/races.py does this at scale, in processes."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import races
from shark.runs import archive
from shark.store import lock, snapshots
from shark.store.remote import Denied, Remote, Unreachable
from tests.programs import make_entry

KINDS = ["folder", "gs", "s3", pytest.param("http", marks=pytest.mark.slow)]


def losses(race, url, suite):
    with ThreadPoolExecutor(4) as pool:
        return +race(pool, url, suite.root / "made", rounds=1, racers=3)


@pytest.mark.parametrize("kind", KINDS)
def test_racing_uploads_lose_nothing(suite, bucket, kind):
    assert not losses(races.race_uploads, bucket(kind), suite)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_racing_publishers_lose_nothing(suite, bucket, kind):
    assert not losses(races.race_publishes, bucket(kind), suite)


def test_without_the_lock_the_same_races_are_lost(suite, bucket, monkeypatch):
    @contextlib.contextmanager
    def unlocked(remote):
        yield lambda: time.sleep(0.1)  # between each writer's look and its write

    for module in (archive, snapshots):
        monkeypatch.setattr(module, "exclusive", unlocked)
    assert losses(races.race_uploads, bucket("folder"), suite)["overwritten or not found"]
    assert losses(races.race_publishes, bucket("folder"), suite)["snapshots overwritten"]


@pytest.mark.parametrize("reused", [False, True])
def test_a_prune_just_before_the_snapshot_is_written(suite, bucket, monkeypatch, reused):
    remote, entry = Remote(bucket("folder"), writing=True), make_entry(suite.root, "m")
    snapshots.upload(remote, "2020-01-01_old", {"m": entry}, print)

    def prune_first(remote):
        monkeypatch.setattr(snapshots, "exclusive", lock.exclusive)
        snapshots.prune(remote, 0)
        assert not races.is_whole(remote, entry)
        return lock.exclusive(remote)

    monkeypatch.setattr(snapshots, "exclusive", prune_first)
    if reused:  # the publisher has no copy to send
        with pytest.raises(snapshots.Pruned):
            snapshots.upload(remote, "2026-01-01_new", {}, print, {"m": entry.digest})
        assert not snapshots.list_snapshots(remote)
    else:
        snapshots.upload(remote, "2026-01-01_new", {"m": entry}, print)
        assert races.is_whole(remote, entry)


def test_latest_does_not_move_to_a_pruned_snapshot(suite, bucket):
    remote = Remote(bucket("folder"), writing=True)
    sent = snapshots.upload(remote, "2026-01-01_a", {"m": make_entry(suite.root, "m")}, print)
    snapshots.prune(remote, 0)
    with pytest.raises(snapshots.Pruned, match="latest was not moved"):
        snapshots.move_latest(remote, sent.snapshot)
    assert not snapshots.read_snapshot(remote, "latest")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "ticket"), [("gs", "locks/dead.json"), ("http", "lock.json")])
def test_a_dead_writers_lock_expires(bucket, monkeypatch, kind, ticket):
    monkeypatch.setattr(lock, "LEASE_S", 0.5)
    remote = Remote(bucket(kind), writing=True)
    remote.write(ticket, b"{}")
    started = time.monotonic()
    with lock.exclusive(remote):
        assert time.monotonic() - started > 0.5
        assert remote.read(ticket, 999) != b"{}"


@pytest.mark.slow
@pytest.mark.server
def test_a_live_writer_keeps_the_lock_beyond_the_lease(bucket, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_S", 2)
    url, events = bucket("gs"), []

    def second():
        with lock.exclusive(Remote(url, writing=True)):
            events.append("second")

    with ThreadPoolExecutor(1) as pool:
        with lock.exclusive(Remote(url, writing=True)):
            waiting = pool.submit(second)
            time.sleep(3)
            events.append("first")
        waiting.result()
    assert events == ["first", "second"]


@pytest.mark.server
def test_a_writer_that_has_slept_through_its_lease_stops(bucket, monkeypatch):
    with lock.exclusive(Remote(bucket("gs"), writing=True)) as confirm:
        confirm()
        with monkeypatch.context() as patch, pytest.raises(Unreachable, match="kept alive"):
            later = time.time() + lock.LEASE_S
            patch.setattr(time, "time", lambda: later)
            confirm()


@pytest.mark.server
def test_a_writer_that_may_not_delete_still_frees_the_lock(bucket, monkeypatch):
    def refuse(remote, name):
        raise Denied(name)

    monkeypatch.setattr(Remote, "remove", refuse)
    monkeypatch.setattr(lock, "_PATIENCE_S", 0)  # so that any wait is an error
    remote = Remote(bucket("s3"), writing=True)
    for _ in range(2):
        with lock.exclusive(remote), pytest.raises(Unreachable, match="locked"):
            lock.exclusive(remote).__enter__()
