"""What is lost when processes upload, publish and prune at one moment, on each kind of store.

python -m benchmarks.races [folder] [gs] [s3] [http]
"""

import collections
import contextlib
import hashlib
import json
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import timed
from shark.errors import UsageError
from shark.runs import archive
from shark.store import snapshots
from shark.store.remote import Remote
from tests import servers, stored_runs
from tests.programs import binary, make_entry

UPLOADERS, PUBLISHERS = 8, 5
_LIMIT = 1 << 20


def together(pool, calls):
    """Start each (function, *arguments) at one moment, and return what they return."""
    moment = time.time() + 0.1
    return [each.result() for each in [pool.submit(_at, moment, *call) for call in calls]]


def _at(moment, function, *arguments):
    time.sleep(max(moment - time.time(), 0))
    return function(*arguments)


def race_uploads(pool, url, scratch, rounds, racers=UPLOADERS):
    """Counts the losses. Half of a round's uploads want one name, and the rest each their own."""
    uploaded, lost, remote = [], collections.Counter(), Remote(url, writing=True)
    for turn in range(rounds):
        models = [f"m{turn}x{racer}" for racer in range(racers)]
        calls = []
        for racer, model in enumerate(models):
            folder = stored_runs.write(scratch / model, [stored_runs.result(model)])
            calls.append((archive.upload, folder, url, f"{turn}x{racer % 2 * racer}"))
        names = [place.rpartition("/")[2] for place in together(pool, calls)]
        uploaded += zip(names, models, strict=True)
        # Now, since the next upload would mend the index from a listing.
        index = json.loads(remote.read("runs.json", _LIMIT))["runs"]
        lost["missing from runs.json"] += sum(name not in index for name in names)
    stored = {each.name: each.read() for each in archive.find_runs([url])}
    for name, model in uploaded:
        found = stored.get(name)
        lost["overwritten or not found"] += not (
            found and found.run.green and found.results[0].model == model
        )
    return lost


def race_publishes(pool, url, scratch, rounds, racers=PUBLISHERS):
    """Counts the losses. Each publisher has a row of its own, and two want one name.

    They all use files that only the oldest snapshot has, and that is pruned meanwhile.
    """
    other = make_entry(scratch, "other", binary("arith.mulf"), reference=np.square)
    entries = [make_entry(scratch, f"m{racer}") for racer in range(racers)]
    names = [f"2026-01-01_{max(racer, 1)}" for racer in range(racers)]
    lost = collections.Counter()
    for turn in range(rounds):
        tank = f"{url}/{turn}"
        remote = Remote(tank, writing=True)
        upload(remote, "2020-01-01_old", {"old": make_entry(scratch, "old")})
        for filler in range(racers):  # so that the prune takes none of the racers' snapshots
            _publish(tank, f"2021-01-01_{filler}", other)
        calls = [(_publish, tank, *each) for each in zip(names, entries, strict=True)]
        pruning = [] if remote.is_web else [(_prune, tank, racers)]
        accepted = together(pool, calls + pruning)[:racers]
        assert sum(accepted) >= racers - 1
        latest = snapshots.read_snapshot(remote, "latest").entries
        lost["earlier rows missing from latest"] += "other" not in latest
        for name, entry, was_accepted in zip(names, entries, accepted, strict=True):
            if was_accepted:
                own = {entry.manifest.model: entry.digest}
                lost["snapshots overwritten"] += (
                    snapshots.read_snapshot(remote, name).entries != own
                )
                lost["new rows missing from latest"] += not own.items() <= latest.items()
                lost["entries that lack a file"] += not is_whole(remote, entry)
    return lost


def upload(remote, name, entries):
    draft = snapshots.Draft(remote)
    for folder, entry in entries.items():
        draft.add(folder, entry)
    draft.write(name)
    return draft


def _publish(url, name, entry):
    """False if it is refused, since the name is taken."""
    remote = Remote(url, writing=True)
    try:
        sent = upload(remote, name, {entry.manifest.model: entry})
    except UsageError:
        return False
    snapshots.move_latest(remote, sent.snapshot)
    return True


def _prune(url, keep):
    snapshots.prune(Remote(url, writing=True), keep)


def is_whole(remote, entry):
    digests = [entry.digest, *(file.sha256 for file in entry.manifest.files.values())]
    return all(
        hashlib.sha256(remote.read(f"files/{digest}", _LIMIT) or b"").hexdigest() == digest
        for digest in digests
    )


@contextlib.contextmanager
def _store(kind, scratch):
    if kind == "folder":
        yield str(scratch / "store")
    elif kind == "http":
        with servers.serve_folder(scratch / "store") as server:
            yield server.url
    else:
        with {"gs": servers.serve_gcs, "s3": servers.serve_s3}[kind](scratch) as endpoint:
            os.environ.update(servers.make_bucket(kind, endpoint, "races"))
            yield f"{kind}://races"


def _warm_up(url, ready, environment):
    os.environ.update(environment)  # importing `tests` has pointed the clients at a closed port
    Remote(url, writing=True).info("nothing")
    ready.wait()


def main(kinds):
    spawn = multiprocessing.get_context("spawn")
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder, _store(kind, scratch := Path(folder)) as url:
            start = (url, spawn.Barrier(UPLOADERS), dict(os.environ))
            with ProcessPoolExecutor(UPLOADERS, spawn, _warm_up, start) as pool:
                together(pool, [(os.getpid,)] * UPLOADERS)
                for what, race, rounds in (
                    ("200 uploads", race_uploads, 200 // UPLOADERS),
                    ("50 publishes", race_publishes, 50 // PUBLISHERS),
                ):
                    seconds, lost = timed(race, pool, f"{url}/{race.__name__}", scratch, rounds)
                    print(f"{kind}, {what}, {seconds:.0f} s: {dict(lost)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["folder", "gs", "s3", "http"])
