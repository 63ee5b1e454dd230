"""Shards, merging, and workers over ssh."""

import contextlib
import getpass
import os
import signal
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shark.runs.shards import assign
from tests import stored_runs
from tests.boards import make_key, serve_ssh
from tests.programs import X, binary
from tests.suite import wait_for


@pytest.mark.slow
@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(st.text(max_size=3), st.floats(0, 100), min_size=1),
    st.integers(1, 6),
    st.randoms(),
)
def test_shards_cover_all_in_any_order_and_are_balanced(seconds, count, random):
    shards = assign(seconds, count, seconds)
    assert shards == assign(random.sample(list(seconds), len(seconds)), count, seconds)
    assert shards.keys() == seconds.keys() and set(shards.values()) <= set(range(1, count + 1))
    loads = [sum(x for name, x in seconds.items() if shards[name] == n + 1) for n in range(count)]
    assert max(loads) - min(loads) <= max(seconds.values()) + 1e-9


@pytest.mark.slow
def test_shards_merge_into_the_whole_run(suite):
    for name in ("a", "b", "unselected"):
        suite.entry(name, dynamic=binary(kind="?xf32"))
    select = ["-k", "not unselected"]
    parts = [
        suite.test(*select, f"--shard={n}/3", *["-n1"] * (n != 2), folder=f"s{n}")
        for n in (1, 2, 3)
    ]
    assert [x.status for x in parts] == [0, 0, 0], parts[2].output
    assert [[x["model"] for x in part.results] for part in parts] == [["a", "a"], ["b", "b"], []]
    ran = suite.shark("merge", "s1", "s2", "s3")
    assert (
        ran.status == 0 and ran.run["green"] and ran.run["shard"] is None and len(ran.results) == 4
    )
    assert "shard 2/3 is missing" in suite.shark("merge", "s1", "s3").output
    assert "more than one run" in suite.shark("merge", "s1", "s2", "s3", "s1").output
    assert "only shard 1/3" in suite.shark("publish", "out", "a", "--results_dir=s1").output
    suite.test("--shard=2/3", folder="s2")
    assert "divided other cases" in suite.shark("merge", "s1", "s2", "s3").output


@pytest.mark.slow
def test_an_earlier_runs_durations_balance_the_shards(suite):
    for name in "abc":
        suite.entry(name)
    times = {"a": 1, "b": 1, "c": 9}
    earlier = [stored_runs.result(name) for name in times]
    for each in earlier:
        each.seconds["compile"] = times[each.model]
    folder = stored_runs.write(suite.root / "earlier", earlier)
    listed = suite.test("--collect-only", "-q", "--shard=1/2", f"--shard_times={folder}").output
    assert [f"[{name}_torch" in listed for name in times] == [False, False, True]


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"list_hash": "x"}, "different lists"),
        ({"commit": "0123456789"}, "different commits"),
        ({"versions": {"iree-compile": "9"}}, "different compilers"),
    ],
)
def test_merge_refuses_runs_that_do_not_belong(suite, facts, words):
    stored_runs.write(suite.root / "one", [stored_runs.result("a")])
    stored_runs.write(suite.root / "two", [stored_runs.result("b")], **facts)
    ran = suite.shark("merge", "one", "two")
    assert ran.status == 1 and words in ran.output and not ran.folder.exists()


@pytest.fixture
def workers(suite):
    """xdist's options for two real sshd servers on loopback, each with a home of its own."""
    key = make_key(suite.root / "key")
    config, options = suite.root / "ssh_config", []
    lines = [
        f"IdentityFile {key}",
        f"User {getpass.getuser()}",
        "HostName 127.0.0.1",
        "BatchMode yes",
    ]
    lines += ["StrictHostKeyChecking no", "UserKnownHostsFile /dev/null", "LogLevel ERROR"]
    with contextlib.ExitStack() as servers:
        for name in ("one", "two"):
            port, home = servers.enter_context(serve_ssh(key)), suite.root / name
            home.mkdir()
            lines += [f"Host {name}", f"Port {port}"]
            spec = f"ssh={name}//ssh_config={config}//python={sys.executable}//chdir={suite.root}"
            options += ["--tx", f"{spec}//env:HOME={home}//env:TMPDIR={home}"]
        config.write_text("\n".join(lines))
        yield ["--dist=load", "--local_tank_cache=~/cache", "--models", "all_models.csv", *options]


@pytest.mark.server
@pytest.mark.long
def test_ssh_workers_give_a_local_runs_verdicts(suite, workers):
    for name in "abc":
        suite.entry(name, dynamic=binary(kind="?xf32"))
    suite.entry("wrong", goldens=[3 * X])
    local = suite.test(folder="local")
    remote = suite.test(*workers, "--benchmark", "--num_iterations=1", "--dispatch_benchmarks=All")

    def verdicts(ran):
        return {x["id"]: (x["outcome"], x["stage"]) for x in ran.results}

    assert verdicts(remote) == verdicts(local), remote.output
    assert all(list(suite.root.glob(f"{home}/cache/modules/*")) for home in ("one", "two"))
    assert all(
        x["host"] and x["timings"] and x["profile"]
        for x in remote.results
        if x["outcome"] == "passed"
    )
    assert len(list(suite.root.glob("temp_dispatch_benchmarks/*/ordered-dispatches.txt"))) == 6


@pytest.mark.server
def test_a_lost_ssh_worker_leaves_a_result_for_every_case_and_a_red_run(suite, workers):
    for name in "abcd":
        suite.entry(name)
    first = "if mkdir first; then echo $PPID > pid.new; mv pid.new pid; exec sleep 300; fi"
    suite.wrap("iree-compile", f'cd {suite.root}; {first}; exec "$REAL" "$@"')
    process = suite.start_test(*workers)
    pid = suite.root / "pid"
    os.kill(int(wait_for(lambda: pid.exists() and pid.read_text())), signal.SIGKILL)
    ran = suite.finish(process)
    assert ran.status == 1 and not ran.run["green"]
    assert (
        sorted(x["id"] for x in ran.results) == sorted(ran.run["selected"])
        and len(ran.results) == 8
    )
    assert [x["message"] for x in ran.results if x["outcome"] == "failed"] == [
        "the worker that ran this case was lost"
    ]
