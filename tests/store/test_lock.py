"""The lock on buckets and web servers, and the refusals that come before any write."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from shark.errors import UsageError
from shark.store import lock
from shark.store.remote import Denied, Remote, Unreachable
from tests import servers


def hold(url, **options):
    return lock.exclusive(Remote(url, writing=True, **options))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gs", "s3", "http"])
def test_a_dead_writers_lock_expires(bucket, monkeypatch, kind):
    monkeypatch.setattr(lock, "LEASE_S", 0.5)
    remote = Remote(url := bucket(kind), writing=True)
    remote.write(lock.LOCK_FILE, b"{}")
    started = time.monotonic()
    with hold(url):
        assert time.monotonic() - started > 0.5
        assert remote.read(lock.LOCK_FILE, 999) != b"{}"


@pytest.mark.slow
@pytest.mark.server
def test_a_live_writer_keeps_the_lock_beyond_the_lease(bucket, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_S", 2)
    url, events = bucket("gs"), []

    def second():
        with hold(url):
            events.append("second")

    with ThreadPoolExecutor(1) as pool:
        with hold(url):
            waiting = pool.submit(second)
            time.sleep(3)
            events.append("first")
        waiting.result()
    assert events == ["first", "second"]


def test_a_writer_that_has_slept_through_its_lease_stops(bucket, monkeypatch):
    with hold(bucket("http")) as confirm:
        confirm()
        with monkeypatch.context() as patch, pytest.raises(Unreachable, match="kept alive"):
            later = time.time() + lock.LEASE_S
            patch.setattr(time, "time", lambda: later)
            confirm()


def test_a_writer_frees_only_its_own_lock(bucket):
    remote = Remote(url := bucket("http"), writing=True)
    with hold(url):
        remote.write(lock.LOCK_FILE, b"another's")
    assert remote.read(lock.LOCK_FILE, 99) == b"another's"


@pytest.mark.slow
def test_a_late_request_does_not_make_two_holders(web):
    """The slow writer's claim arrives only when the other already holds the lock."""
    on_its_way, held, events = threading.Event(), threading.Event(), []
    slow = Remote(f"{web.url}?who=slow", writing=True)
    with lock.exclusive(slow):
        pass

    def delay(request):
        if request.command == "PUT" and "slow" in request.path:
            on_its_way.set()
            held.wait(60)

    def late():
        with lock.exclusive(slow):
            events.append("slow")

    web.fault = delay
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(late)
        on_its_way.wait(60)
        with hold(web.url):
            held.set()
            time.sleep(5)
            events.append("quick")
        waiting.result()
    assert events == ["quick", "slow"]


@pytest.mark.parametrize(
    ("conditions", "etag_prefix"),
    [
        ((), ""),
        (("If-Match",), ""),
        (("If-None-Match",), ""),
        (("If-Match", "If-None-Match"), "W/"),
    ],
)
@pytest.mark.slow
def test_a_server_that_cannot_be_locked_needs_single_writer(web, conditions, etag_prefix):
    web.conditions, web.etag_prefix = conditions, etag_prefix
    with pytest.raises(UsageError, match="--single_writer"):
        hold(web.url)
    with hold(web.url, single_writer=True) as confirm:
        confirm()


def test_a_store_is_probed_once(web):
    remote, puts = Remote(web.url, writing=True), []
    for _ in range(2):
        web.requests.clear()
        with lock.exclusive(remote):
            puts.append(sum(method == "PUT" for method, _ in web.requests))
    assert puts == [5, 1]


def test_single_writer_still_takes_a_lock_that_works(web, monkeypatch):
    monkeypatch.setattr(lock, "_PATIENCE_S", 0)  # so that any wait is an error
    with hold(web.url), pytest.raises(Unreachable, match="locked"):
        hold(web.url, single_writer=True).__enter__()


@pytest.mark.server
def test_the_gcs_emulator_is_written_to_only_by_a_single_writer(suite, monkeypatch):
    suite.entry("m")
    with servers.serve_gcs_emulator(suite.root) as endpoint:
        monkeypatch.setenv(*servers.make_bucket("gs", endpoint, "bare").popitem())
        publish = ("publish", "gs://bare/tank", "--force_latest")
        refused = suite.shark(*publish)
        assert refused.status == 2 and "--single_writer" in refused.output
        assert Remote("gs://bare/tank").list() == [lock.LOCK_FILE]
        assert suite.shark(*publish, "--single_writer").status == 0
        assert "latest" in Remote("gs://bare/tank").list()


@pytest.mark.server
def test_a_gcs_writer_that_may_not_delete_is_refused_and_jams_nobody(suite, bucket, monkeypatch):
    suite.entry("m")
    url = bucket("gs")
    monkeypatch.setattr(lock, "_PATIENCE_S", 0)
    with monkeypatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", os.environ["STORAGE_EMULATOR_HOST"] + "/no-delete")
        refused = suite.shark("publish", url, "--force_latest")
    assert refused.status == 1 and "ci@x does not have storage.objects.delete" in refused.output
    assert "roles/storage.objectUser" in refused.output
    assert Remote(url).list() == [lock.LOCK_FILE]
    assert suite.shark("publish", url, "--force_latest").status == 0


@pytest.mark.server
def test_an_s3_writer_needs_no_right_to_delete(bucket, monkeypatch):
    monkeypatch.delattr(Remote, "remove")
    monkeypatch.setattr(lock, "_PATIENCE_S", 0)
    url = bucket("s3")
    for _ in range(2):
        with hold(url), pytest.raises(Unreachable, match="locked"):
            hold(url).__enter__()


@pytest.mark.parametrize("status", [401, 403])
def test_a_web_servers_reason_is_passed_on_without_the_urls_secret(web, status):
    web.fault = lambda x: not x.send_error(status, explain=f"token expired\x1b[2J for {x.path}")
    remote = Remote(f"{web.url}?token=hunter22", writing=True)
    for act in (lambda: remote.read("a", 9), lambda: remote.write("a", b"x")):
        with pytest.raises(Denied, match=f"{status}.*token expired") as caught:
            act()
        assert "hunter22" not in str(caught.value) and "\x1b" not in str(caught.value)


@pytest.mark.server
def test_s3s_reason_is_passed_on_with_the_rights_that_a_writer_needs(web, bucket, monkeypatch):
    def refuse(request):
        body = b"<Error><Code>AccessDenied</Code><Message>an explicit deny</Message></Error>"
        request.send_response(403)
        request.send_header("Content-Length", str(len(body)))
        request.end_headers()
        return request.wfile.write(body)

    bucket("s3")
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    web.fault = refuse
    with pytest.raises(Denied, match=r"an explicit deny\n.*s3:PutObject"):
        hold("s3://private/tank")
