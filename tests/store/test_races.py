"""Nothing is lost when two writers meet. benchmarks/races.py does this at scale, in processes."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import races
from shark.runs import archive
from shark.store import lock, snapshots
from shark.store.remote import Remote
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


@pytest.mark.slow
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
    races.upload(remote, "2020-01-01_old", {"m": entry})

    def prune_first(remote):
        monkeypatch.setattr(snapshots, "exclusive", lock.exclusive)
        snapshots.prune(remote, 0)
        assert not races.is_whole(remote, entry)
        return lock.exclusive(remote)

    monkeypatch.setattr(snapshots, "exclusive", prune_first)
    if reused:  # the publisher has no copy to send
        draft = snapshots.Draft(remote)
        draft.entries["m"] = entry.digest
        with pytest.raises(snapshots.Pruned):
            draft.write("2026-01-01_new")
        assert not snapshots.list_snapshots(remote)
    else:
        races.upload(remote, "2026-01-01_new", {"m": entry})
        assert races.is_whole(remote, entry)


def test_latest_does_not_move_to_a_pruned_snapshot(suite, bucket):
    remote = Remote(bucket("folder"), writing=True)
    sent = races.upload(remote, "2026-01-01_a", {"m": make_entry(suite.root, "m")})
    snapshots.prune(remote, 0)
    with pytest.raises(snapshots.Pruned, match="latest was not moved"):
        snapshots.move_latest(remote, sent.snapshot)
    assert not snapshots.read_snapshot(remote, "latest")
