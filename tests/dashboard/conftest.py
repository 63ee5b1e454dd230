"""A real browser, and six real nights for it to show."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import pytest

from shark.system.files import locked
from shark.toolchain.tools import Tools
from tests import servers
from tests.builds import add_products
from tests.programs import DOUBLE, UNCOMPILABLE, X, binary
from tests.suite import Suite, needs

RELEASED = Path(__file__).parents[1] / "release/d3a6cf2/uploads"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = needs(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    api.expect.set_options(timeout=20_000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def browse(browser):
    permissions, trouble = ["clipboard-read", "clipboard-write"], []
    with contextlib.closing(browser.new_page(offline=True, permissions=permissions)) as page:
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: trouble.append(dialog))
        page.on("request", lambda x: x.url.startswith(("file:", "data:")) or trouble.append(x.url))

        def visit(site, address=""):
            page.goto(f"{(site / 'index.html').as_uri()}{address}")
            page.wait_for_selector("#verdict:not(:empty)")
            return page

        yield visit
    assert not trouble


@pytest.fixture(scope="session")
def nights(everyones, new_cache, request):
    """Made once, whichever of pytest's workers wants them first."""
    root = everyones / "nights"
    with locked(root.with_suffix(".lock")), pytest.MonkeyPatch.context() as patch:
        if not (root / "site").exists():
            shutil.rmtree(root, ignore_errors=True)
            (root / "project").mkdir(parents=True)
            for name, value in servers.make_bucket(
                "gs", request.getfixturevalue("gcs"), "nights"
            ).items():
                patch.setenv(name, value)
            patch.setenv("TMPDIR", str(root))
            patch.setattr("tempfile.tempdir", str(root))
            patch.chdir(root / "project")
            suite = Suite(root / "project")
            suite.cache = shutil.copytree(new_cache, root / "cache")
            make_nights(suite, root)
    return root


def make_nights(suite, root):
    """Green; an unexpected pass; a slowdown; unfinished; a break with another IREE; one more."""
    graphs = pytest.importorskip("tests.graphs")
    graphs.dense(suite.root / "net.onnx", layers=2)
    (suite.root / ".gitignore").write_text("shark_*\n")
    real = Tools().path("iree-compile")
    for name in ("old", "new"):
        (root / name).mkdir()
        (root / name / real.name).symlink_to(real)
    known = {"xfail_cpu": "compile", "xfail_reason": "casts <b>stay</b>"}
    for night, status in enumerate([0, 1, 1, 1, 1, 1], 1):
        suite.row("net", framework="onnx", source="net.onnx", inputs="batch=1")
        suite.entry("known", UNCOMPILABLE, cells=known)
        suite.entry(
            "hopeful", goldens=[(2 if night == 2 else 3) * X], cells={"xfail_cpu": "compare"}
        )
        suite.entry("breaks", UNCOMPILABLE if night >= 5 else DOUBLE)
        suite.entry("flips", binary("arith.mulf") if night in (4, 6) else DOUBLE)
        slow = "--iree-llvmcpu-target-cpu=generic --iree-llvmcpu-target-vector-width-in-bytes=4"
        add_products(suite, "slows", 192, 6, flags=slow if night >= 3 else "data-tiling")
        add_products(suite, "steps", *((384, 20) if night >= 4 else (8, 1)))
        git = (
            "git init -q && git add . && git -c user.name=t -c user.email=t@x.invalid commit -qm n"
        )
        subprocess.run(git, shell=True, check=True)
        words = ["--upload_url=gs://nights/runs", f"--local_tank_cache={suite.cache}"]
        words += [f"--budget={60 if night == 3 else 0.1}", f"--parts={2 if night == 4 else 1}"]
        words += [
            "--upload_models",
            f"--reduce_budget={60 if night == 5 else 0}",
            "--",
            "--device=cpu",
            "-k",
            "static",
        ]
        words += [
            "--num_iterations=1",
            "--engines=shark_iree_c,framework",
            f"--tank_url={suite.tank}",
        ]
        words += [f"--iree_dir={root / ('new' if night >= 5 else 'old')}"]
        if night == 6:
            words += ["--dispatch_benchmarks=All", "--layer_gap=onnxruntime"]
        ran = suite.shark("nightly", *words, options=False)
        assert ran.status == status, ran.output
    assert (
        suite.shark("report", RELEASED, "gs://nights/runs", "-o", root / "with_released").status
        == 0
    )
    shutil.move(suite.root / "shark_nightly/site", root / "site")
