"""Models from a hub on loopback, through the real client."""

import hashlib
import json
import time

import pytest

from tests import graphs
from tests.hub import COMMIT
from tests.servers import serve_folder


@pytest.fixture
def hub(suite, monkeypatch):
    """Serves the folder `repo` as org/tiny. Each of `refusals` answers one call of its API."""
    repo = suite.root / "repo"
    graphs.dense(repo / "m.onnx")

    def send(request, status, body, **headers):
        request.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            request.send_header(name.replace("_", "-"), str(value))
        request.end_headers()
        request.wfile.write(b"" if request.command == "HEAD" else body)
        return True

    def answer(request):
        if "/resolve/" in request.path:
            content = (repo / request.path.rpartition("/")[2]).read_bytes()
            tag = hashlib.sha256(content).hexdigest()
            return send(request, 200, content, ETag=tag, X_Repo_Commit=COMMIT)
        if "/api/models/" not in request.path:
            return False
        server.asked.append((time.monotonic(), request.headers["Authorization"]))
        if status := next(server.refusals, None):
            return send(request, status, b"busy", Retry_After=server.retry_after)
        tree = [
            {"type": "file", "path": x.name, "size": x.stat().st_size, "oid": COMMIT}
            for x in repo.iterdir()
        ]
        found = tree if "/tree/" in request.path else {"id": "org/tiny", "sha": COMMIT}
        return send(request, 200, json.dumps(found).encode())

    with serve_folder(repo) as server:
        server.fault, server.refusals, server.asked, server.retry_after = answer, iter(()), [], 0
        monkeypatch.setattr(server.RequestHandlerClass.func, "do_HEAD", answer)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(suite.root / "hub"))
        monkeypatch.setenv("HF_TOKEN", "hf_made_up")
        yield server


def check(suite, source, *words, framework="onnx"):
    suite.row("m", framework=framework, source=source)
    return suite.case("m", *words)


@pytest.mark.parametrize("refusals", [[429], [None, 503]], ids=["revision", "tree"])
def test_a_busy_hub_is_asked_again_no_sooner_than_it_says(suite, hub, refusals):
    hub.refusals, hub.retry_after = iter(refusals), 2
    result = check(suite, "hf:org/tiny/m.onnx")
    assert (result.outcome, result.revision) == ("passed", COMMIT), result.message
    (refused, _), (retried, token) = hub.asked[len(refusals) - 1 :][:2]
    assert retried - refused >= 2 and token == "Bearer hf_made_up"


def test_a_refusal_that_will_not_pass_is_not_retried(suite, hub):
    hub.refusals = iter([403] * 9)
    result = check(suite, "hf:org/tiny/m.onnx")
    assert result.stage == "fetch" and "403" in result.message and len(hub.asked) == 1


def test_pinning_a_row_to_its_entrys_commit_keeps_the_entry_and_asks_nothing(suite, hub):
    before = check(suite, "hf:org/tiny/m.onnx")
    hub.asked.clear()
    after = check(suite, f"hf:org/tiny/m.onnx@{COMMIT}", "--update_tank")
    assert (after.outcome, after.entry, hub.asked) == ("passed", before.entry, [])


@pytest.mark.parametrize(
    ("source", "framework", "message"),
    [
        ("hf:org/tiny/model.pt2", "torch", "model.pt2 is a pickle"),
        ("hf:org/tiny/model.pkl", "onnx", "model.pkl is a pickle"),
        ("hf:org/tiny/pytorch_model.bin", "onnx", "pytorch_model.bin is a pickle"),
        ("hf:org/tiny", "torch", "has no safetensors weights"),
        ("hf:org/tiny/m.onnx?original=model.pkl", "onnx", "model.pkl does not exist"),
    ],
)
def test_no_pickle_is_downloaded(suite, hub, source, framework, message):
    for name in ("model.pt2", "model.pkl", "pytorch_model.bin"):
        (suite.root / "repo" / name).write_bytes(b"a pickle")
    assert message in check(suite, source, framework=framework).message
    assert {x.name for x in suite.root.glob("hub/*/snapshots/*/*")} <= {"m.onnx"}
