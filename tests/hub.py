"""Models in the hub client's own cache, laid out as a download leaves them."""

import hashlib

COMMIT = "c0ffee" + "0" * 34


def store(monkeypatch, cache, repo, folder):
    """Make `folder` the only revision of `repo`, and keep the client from asking the hub."""
    root = cache / f"models--{repo.replace('/', '--')}"
    for name in ("blobs", "refs"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "refs/main").write_text(COMMIT)
    for path in (x for x in folder.rglob("*") if x.is_file()):
        blob = root / "blobs" / hashlib.sha256(path.read_bytes()).hexdigest()
        blob.write_bytes(path.read_bytes())
        link = root / "snapshots" / COMMIT / path.relative_to(folder)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(blob)
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
