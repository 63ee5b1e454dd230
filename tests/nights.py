"""Nights of `shark nightly`, one after another, each with its own build of IREE and its own CPU."""

import json
from unittest import mock


def run_night(suite, number, build, *words, cpu="One", keep_builds=True):
    """Returns the command's outcome, and each case's latency in the night's verdict."""
    places = [f"--local_tank_cache={suite.cache}", f"--upload_url={suite.root / 'runs'}"]
    places += [f"--builds_url={suite.root / 'kept'}"] if keep_builds else []
    tests = ["--device=cpu", "-k", "static", "--num_iterations=1", f"--iree_dir={build}"]
    tests += [f"--tank_url={suite.tank}"]
    command = ["nightly", f"--ci_sha=n{number:02}", *places, *words, "--", *tests]
    with mock.patch("shark.system.machine.cpu", lambda: {"model name": cpu}):
        ran = suite.shark(*command, options=False)
    ran.folder = suite.root / "shark_nightly/results"
    (build / "iree-compile").unlink()  # later nights have only what this one kept
    assert (ran.folder / "verdict.json").exists(), ran.output
    changes = json.loads((ran.folder / "verdict.json").read_text())["changes"]
    latencies = [x["latency"] for x in changes["cases"] if x.get("latency")] if changes else []
    return ran, {each["case"].removesuffix("_torch_static_cpu"): each for each in latencies}
