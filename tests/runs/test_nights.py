"""The nightly sequence, and its dashboard in a real browser."""

import contextlib
import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from shark.runs import archive
from shark.store import snapshots
from shark.store.remote import Remote
from tests import stored_runs
from tests.programs import BF16, matmuls, rotation
from tests.stored_runs import result
from tests.suite import needs

HOSTILE = "<img src=x onerror=alert(1)></script>"


@pytest.fixture
def browse():
    expect.set_options(timeout=30_000)  # Plotly can outlast the default on a busy machine
    chromium = needs(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    with sync_playwright() as playwright, contextlib.ExitStack() as held:
        browser = playwright.chromium.launch(executable_path=chromium)
        held.callback(browser.close)
        page, trouble = browser.new_page(offline=True), []
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("request", lambda x: x.url.startswith(("file:", "data:")) or trouble.append(x.url))

        def visit(site):
            page.goto((site / "index.html").as_uri())
            return page

        yield visit
        assert not trouble


def test_three_nights(suite, bucket, browse):
    x = rotation(16)
    tank, results = bucket("gs"), bucket("gs")
    suite.plain("m", matmuls(16, 1), [x], [x @ x])
    assert suite.shark("publish", tank, "--ci_sha=seed", "--force_latest").status == 0
    suite.url = tank

    def night(sha, *words):
        places = [
            f"--tank_url={tank}",
            f"--upload_url={results}",
            f"--local_tank_cache={suite.cache}",
        ]
        # One process is too few for a verdict on latency, which a busy test machine would upset.
        rest = ["--device=cpu", "--num_iterations=1", *words]
        ran = suite.finish(suite.start("nightly", f"--ci_sha={sha}", *places, "--", *rest))
        return ran.status, snapshots.read_snapshot(Remote(tank), "latest").name[11:]

    site = suite.root / "shark_nightly/site"
    assert night("aaaaaaa") == (0, "aaaaaaa")
    suite.wrap("iree-compile", f'exec "$REAL" "$@" {" ".join(BF16)}')
    assert night("bbbbbbb", f"--iree_dir={suite.tools}") == (1, "aaaaaaa")
    assert "New failures" in (suite.root / "shark_nightly/results/summary.md").read_text()
    expect(browse(site).locator("#broke")).to_contain_text("passed → failed at compare")
    assert night("ccccccc") == (0, "ccccccc")
    page = browse(site)
    expect(page.locator("#fixed")).to_contain_text("m_torch_static_cpu")
    expect(page.locator("#broke")).to_contain_text("vanished: 0")
    stored = archive.find_runs([results])
    assert [(x.name[11:], x.run.green) for x in stored] == [
        *(("aaaaaaa", True), ("bbbbbbb", False), ("ccccccc", True))
    ]
    assert "repro.sh" in Remote(results).list("bbbbbbb/m_torch_static_cpu")


def test_a_lost_shard_is_uploaded_red_and_latest_stays(suite, bucket):
    suite.entry("a")
    suite.entry("b")
    assert suite.shark("nightly", "--open", "--ci_sha=abc").status == 0
    name = (suite.root / "shark_nightly/snapshot").read_text().strip()
    assert suite.test("--shard=1/2", f"--shark_prefix={name}", "--ci_sha=abc").status == 0
    words = [f"--snapshot={name}", f"--upload_url={(url := bucket('folder'))}"]
    ran = suite.shark("nightly", *words, "--close", "shark_results")
    assert ran.status == 1 and "shard 2/2 is missing" in ran.output
    assert not (suite.tank / "latest").exists() and not archive.find_runs([url])[0].run.green


def test_a_dated_run_is_never_overwritten_and_is_found_without_listings(suite, bucket):
    url, folder = bucket("http"), stored_runs.write(suite.root / "run", [result("m")])
    (folder / ".env").write_text("not a result")
    assert [suite.shark("upload", folder, f"--upload_url={url}").status for _ in "12"] == [0, 0]
    assert not list(suite.tank.rglob(".env"))
    names = [each.name for each in archive.find_runs([url])]
    assert names == ["2026-01-01_abcdef1", "2026-01-01_abcdef1.2"]


def test_the_dashboard(suite, browse):
    x = rotation(16)
    suite.plain("real", matmuls(16, 1), [x], [x @ x])
    real = suite.case("real", "--benchmark", "--num_iterations=1", "--dispatch_benchmarks=All")
    assert suite.shark("analyze", "real").status == 0
    for day in range(1, 11):
        one_bug = [
            result(
                f"net{n}", "xfailed", message=f"a.mlir:{n}: error: no lowering for 3x{n} {HOSTILE}"
            )
            for n in range(12)
        ]
        stepped = result(
            HOSTILE, seconds=0.01 * (1 + (day > 5)), baseline=0.01, seed=day, notes=HOSTILE
        )
        slowed = result("slowed", seconds=1 + 2 * (day == 10), seed=day, tags=("vision",))
        stored_runs.write(
            suite.root / f"runs/2026-01-{day:02}_abc", [real, stepped, slowed, *one_bug], day
        )
    assert suite.shark("report", "runs", "--analysis=shark_analysis", "-o", "my site").status == 0
    page = browse(suite.root / "my site")
    expect(page.locator("#slowed li")).to_have_count(1)
    expect(page.locator("#causes summary")).to_have_text(
        [f"12 models, compileno lowering for 3x0 {HOSTILE}"]
    )
    expect(page.locator("#steps")).to_contain_text("2026-01-06_abc")
    page.locator("#latency").scroll_into_view_if_needed()
    expect(page.locator("#latency-chart .ytick").nth(1)).to_contain_text(HOSTILE)
    page.fill("#search", "vision")
    expect(page.locator("#grid tr")).to_have_count(2)
    page.fill("#search", "onerror")
    page.click("#grid a")
    expect(page.locator("#case .annotation")).to_have_text("step")
    expect(page.locator("#case h2")).to_contain_text(HOSTILE)
    page.keyboard.press("Escape")
    page.fill("#search", "real")
    page.click("#grid a")
    expect(page.locator("#case .js-plotly-plot")).to_have_count(4)
    expect(page.locator("#case")).to_contain_text("iree-run-module")
    assert not page.locator("img").count()
    for name in ("metrics", "verification"):
        flat = json.loads((suite.root / f"my site/{name}.json").read_text())
        assert len(flat) > 3 and all(map(np.isscalar, flat.values()))
