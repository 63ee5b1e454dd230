"""The nightly workflow's own shell steps, each job in a fresh copy of a tiny project."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from shark.runs import archive, record
from shark.store import snapshots
from shark.store.remote import Remote
from tests.programs import DOUBLE

yaml = pytest.importorskip("yaml")
pytestmark = pytest.mark.slow
WORKFLOWS = Path(__file__).parents[2] / ".github/workflows"
NIGHTLY = yaml.safe_load((WORKFLOWS / "nightly.yml").read_text())


class Runner:
    """As much of GitHub's as the workflow uses. An action other than for artifacts does nothing."""

    def __init__(self, root, variables):
        self.root, self.values = root, {f"vars.{name}": x for name, x in variables.items()}
        self.failed = False

    def evaluate(self, expression):
        code = expression.replace("&&", " and ").replace("||", " or ")
        code = re.sub(r"!(?!=)", " not ", code)
        code = re.sub(
            r"\b(vars|secrets|needs|steps|matrix|github)\.[\w.]+",
            lambda x: repr(self.values.get(x[0], "")),
            code,
        )
        functions = {
            "cancelled": bool,
            "failure": lambda: self.failed,
            "startsWith": str.startswith,
        }
        return eval(code.strip(), functions | {"hashFiles": lambda x: (self.folder / x).exists()})

    def text(self, template):
        return re.sub(r"\$\{\{(.*?)}}", lambda x: str(self.evaluate(x[1])), str(template))

    def wanted(self, item):
        condition = item.get("if", "True").removeprefix("${{").removesuffix("}}")
        own_rule = "cancelled" in condition or "failure()" in condition
        return self.evaluate(condition) and (own_rule or not self.failed)

    def job(self, name):
        job, self.failed = NIGHTLY["jobs"][name], False
        if not self.wanted(job):
            return "skipped"
        matrix = job.get("strategy", {}).get("matrix", {})
        for values in itertools.product(*matrix.values()):
            self.values |= {f"matrix.{key}": x for key, x in zip(matrix, values, strict=True)}
            self.folder = shutil.copytree(
                self.root / "project", self.root / "jobs" / "_".join(map(str, [name, *values]))
            )
            for step in filter(self.wanted, job["steps"]):
                self.step(step)
        for key, template in job.get("outputs", {}).items():
            self.values[f"needs.{name}.outputs.{key}"] = self.text(template)
        return "failure" if self.failed else "success"

    def step(self, step):
        given = {key: self.text(x) for key, x in step.get("with", {}).items()}
        artifacts = self.root / "artifacts"
        if "upload-artifact" in step.get("uses", ""):
            paths = [self.folder / path for path in given["path"].split()]
            for path in paths:  # it keeps their common folder, and leaves out hidden files
                to = artifacts / given["name"] / path.relative_to(os.path.commonpath(paths))
                shutil.copytree(path, to, ignore=shutil.ignore_patterns(".*"))
        elif "download-artifact" in step.get("uses", "") and "name" in given:
            shutil.copytree(artifacts / given["name"], self.folder / given["path"])
        elif "download-artifact" in step.get("uses", ""):
            for found in artifacts.glob(given["pattern"]):
                shutil.copytree(found, self.folder / given["path"] / found.name)
        elif "run" in step:
            (output := self.root / "output").write_text("")
            env = {key: self.text(x) for key, x in (NIGHTLY["env"] | step.get("env", {})).items()}
            env |= {"GITHUB_OUTPUT": output, "GITHUB_STEP_SUMMARY": self.root / "summary"}
            env |= {"HOME": self.root, "PYTEST_XDIST_AUTO_NUM_WORKERS": "0"}
            if "nightly --run" in step["run"]:
                env["PYTEST_ADDOPTS"] = "--num_iterations=1 --engines=shark_iree_c"
            env["PATH"] = f"{self.root / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
            script = ["bash", "-e", "-c", step["run"]]
            self.failed |= bool(
                subprocess.run(script, cwd=self.folder, env=os.environ | env).returncode
            )
            for key, _, value in (x.partition("=") for x in output.read_text().splitlines()):
                self.values[f"steps.{step['id']}.outputs.{key}"] = value


@pytest.mark.parametrize("kind", ["none", "gs", "s3"])
@pytest.mark.long
def test_a_night_on_hosted_runners(suite, bucket, vulkan, kind):
    (project := suite.root / "project").mkdir()
    (project / "m.mlir").write_text(DOUBLE)
    (project / "m.flags").write_text("--input=4xf32=1 2 3 4\n--expected_output=4xf32=2 4 6 8")
    (project / "all_models.csv").write_text(
        "model_name,source,data,tags\nm,m.mlir,m.flags,small night\nn,m.mlir,m.flags,pr night\n"
    )
    (project / "tank").mkdir()
    (project / "tank/architectures.csv").write_text(
        "model_name,source,data\na,../m.mlir,../m.flags"
    )
    # Timing each level of x86 would take long, and QEMU has tests of its own.
    unrun = ("x86-64-v2", "x86-64-v3", "x86-64-v4", "arm64", "arm64-sve")
    (project / "devices.toml").write_text("".join(f"[{x}]\ncompile_only = true\n" for x in unrun))
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@x.invalid commit -qm m"
    subprocess.run(commit, shell=True, check=True, cwd=project)
    (suite.root / "bin").mkdir()
    for tool in ("pip", "gcloud", "aws"):
        (path := suite.root / "bin" / tool).write_text(
            f'#!/bin/sh\necho "$@" >> "$HOME/{tool}.log"'
        )
        path.chmod(0o755)
    (suite.root / ".local").mkdir()
    (suite.root / ".local/shark_tank").symlink_to(suite.cache)
    urls = {x: bucket(kind) for x in ("SHARK_TANK_URL", "SHARK_UPLOAD_URL") if kind != "none"}
    runner = Runner(suite.root, urls | {"SHARK_HUNT_BUDGET": "1" if kind == "gs" else "0"})

    tank = runner.values["needs.tank.result"] = runner.job("tank")
    assert tank == ("success" if urls else "skipped")
    assert not list(suite.cache.rglob("*.mlir"))  # it keeps nothing
    jobs = ("models", "devices", "architectures", "close")
    assert [runner.job(name) for name in jobs] == ["success"] * 4
    summary = (suite.root / "summary").read_text()
    assert "The run is green" in summary and "| pass | compiled | pass |" in summary
    assert "1 of 1 cases pass" in summary and ("### Hunt" in summary) == (kind == "gs")
    results = record.read_run(suite.root / "artifacts/night/results").results
    named = {(x.model, x.device) for x in results if x.device_kind and x.tried}
    assert named == {*(("m", x) for x in ("o3", *unrun)), ("n", "o3"), ("n", "x86-64-v3")}
    assert (suite.root / "artifacts/night/site/index.html").exists()
    mirrors = [suite.root / f"{tool}.log" for tool in ("gcloud", "aws")]
    assert [log.exists() for log in mirrors] == [kind == "gs", kind == "s3"]
    if urls:
        latest = snapshots.read_snapshot(Remote(urls["SHARK_TANK_URL"]), "latest")
        assert latest.name == runner.values["needs.tank.outputs.snapshot"]
        assert archive.find_runs([urls["SHARK_UPLOAD_URL"]])[0].run.green
        mirrored = f"no-cache .*shark_nightly/site {urls['SHARK_UPLOAD_URL']}/site"
        assert re.search(mirrored, mirrors[kind == "s3"].read_text())
    for folder in ("jobs/close", "artifacts/night", "artifacts/part-cpu-3"):
        shutil.rmtree(suite.root / folder)
    assert runner.job("close") == "failure"
    assert "only 13 of 14 parts" in (suite.root / "summary").read_text()


@pytest.mark.parametrize("asked", ["", "true"])
def test_no_artifact_holds_models_unless_that_is_asked_for(tmp_path, asked):
    runner = Runner(tmp_path, {"SHARK_UPLOAD_MODELS": asked})
    runner.failed, runner.folder = True, tmp_path
    steps = [step for job in NIGHTLY["jobs"].values() for step in job["steps"]]
    uploads = [x for x in steps if "upload-artifact" in x.get("uses", "") and runner.wanted(x)]
    paths = {path for step in uploads for path in runner.text(step["with"]["path"]).split()}
    harmless = {f"shark_nightly/{name}" for name in ("part", "results", "site")} | {"shark_results"}
    assert paths - harmless == ({"shark_tmp"} if asked else set())
    assert runner.text(NIGHTLY["env"]["UPLOAD_MODELS"]) == ("--upload_models" if asked else "")


@pytest.mark.parametrize("name", ["tank", "models", "devices", "close"])
def test_each_job_that_writes_can_sign_in_to_aws_or_use_its_runners_credentials(tmp_path, name):
    job = NIGHTLY["jobs"][name]
    runner = Runner(tmp_path, {"RUNNER": "ours", "AWS_ROLE": "arn"})
    assert runner.text(job["runs-on"]) == "ours"
    assert Runner(tmp_path, {}).text(job["runs-on"]) == "ubuntu-24.04"
    [sign_in] = [x for x in job["steps"] if x.get("uses", "").endswith("/sign-in")]
    assert runner.text(sign_in["with"]["aws_role"]) == "arn"
    action = yaml.safe_load((WORKFLOWS.parent / "actions/sign-in/action.yml").read_text())
    assert (
        action["runs"]["steps"][1]["with"]["role-duration-seconds"] >= 60 * job["timeout-minutes"]
    )


def test_no_workflow_asks_for_a_withdrawn_runner_or_for_gsutil():
    texts = [path.read_text() for path in WORKFLOWS.iterdir()]
    assert texts and not any(word in text for text in texts for word in ("22.04", "gsutil"))
