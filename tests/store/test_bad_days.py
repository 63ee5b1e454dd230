"""Stores that stall, ask for patience, cache too much, or are not there."""

import email.utils
import signal
import threading
import time

import pytest

from shark.store import remote
from shark.store.remote import Remote, Unreachable
from tests.suite import wait_for


@pytest.mark.parametrize("kind", ["gs", "s3"])
def test_a_mistyped_bucket_is_not_an_empty_tank(suite, bucket, kind):
    empty = bucket(kind)
    assert Remote(empty, writing=True).read("latest/snapshot.json", 99) is None
    for ask in (lambda x: x.read("latest/snapshot.json", 99), lambda x: x.info("a"), Remote.list):
        with pytest.raises(Unreachable, match="bucket does not exist"):
            ask(Remote(f"{kind}://mistyped/tank", writing=True))
    suite.row("m")
    suite.url = f"{kind}://mistyped/tank"
    assert "bucket does not exist" in suite.case("m").message


@pytest.mark.server
def test_what_can_change_is_not_cached_by_gcs(suite, web, monkeypatch):
    sent = {}

    def keep(request):
        body = request.rfile.read(int(request.headers["Content-Length"]))
        sent[b"latest" in body] = b'"cacheControl": "no-cache"' in body
        request.send_error(403)

    monkeypatch.setattr(web.RequestHandlerClass.func, "do_POST", keep, raising=False)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", web.url)
    for name in ("latest/snapshot.json", f"files/{'0' * 64}"):
        with pytest.raises(Unreachable):
            Remote("gs://bucket/tank", writing=True).write(name, b"{}")
    assert sent == {True: True, False: False}


def test_a_stalled_download_is_tried_again(suite, web, monkeypatch):
    monkeypatch.setattr(remote, "_STALL_S", 0.5)
    suite.entry("m", padding=100_000)
    stalls, done = iter([True]), threading.Event()

    def stall(request):
        if "weights" in request.path and next(stalls, False):
            request.send_half()
            return done.wait(60)
        return False

    web.fault = stall
    assert suite.case("m").outcome == "passed"
    done.set()
    assert sum("weights" in path for _, path in web.requests) == 2


@pytest.mark.parametrize(
    "form", [lambda _: "1", lambda t: email.utils.formatdate(t + 1, usegmt=True)]
)
@pytest.mark.slow
def test_retry_after_is_obeyed(suite, web, form):
    (suite.tank / "file").write_text("x")
    opens = []

    def busy(request):
        opens.append(opens[0] if opens else time.time() + 0.9)
        if time.time() > opens[0]:
            return False
        request.send_response(429)
        request.send_header("Retry-After", form(opens[0]))
        request.end_headers()
        return True

    web.fault = busy
    assert Remote(web.url).read("file", 9) == b"x" and len(opens) == 2


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_a_silent_server(suite, web):
    suite.entry("m", padding=100_000)
    done = threading.Event()
    web.fault = lambda request: "weights" in request.path and done.wait(120)
    process = suite.start("fetch", *suite.options())
    wait_for(lambda: any("weights" in path for _, path in web.requests))
    process.send_signal(signal.SIGINT)
    assert suite.finish(process, timeout=remote._STALL_S - 5).status == 130
    done.set()
