"""The gate's workflows, by running their own shell steps."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.builds import build
from tests.programs import binary

yaml = pytest.importorskip("yaml")
WORKFLOWS = Path(__file__).parents[2] / ".github/workflows"


def run_step(file, job, name, inputs=(), **variables):
    workflow = yaml.safe_load((WORKFLOWS / file).read_text())
    declared = workflow[True].get("workflow_call", {}).get("inputs", {})  # YAML reads `on` as true
    values = {key: each.get("default") for key, each in declared.items()} | dict(inputs)
    [step] = [each for each in workflow["jobs"][job]["steps"] if each.get("id") == name]
    for variable, expression in step.get("env", {}).items():
        if (source := expression.split()[1]).startswith("inputs."):
            variables[variable] = str(values[source.removeprefix("inputs.")])
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(["bash", "-e", "-c", step["run"]], env=os.environ | variables).returncode


@pytest.mark.slow
def test_the_gate_runs_on_builds_from_an_artifact_and_writes_the_job_summary(suite):
    suite.entry("m")
    build(suite, "new", {"m": binary("arith.mulf")})
    subprocess.run("cd builds && tar -cf new.tar new && rm -r new", shell=True, check=True)
    assert run_step("gate.yml", "gate", "unpack") == 0
    (suite.root / ".local").mkdir()
    (suite.root / ".local/shark_tank").symlink_to(suite.cache)
    summary = suite.root / "summary"
    runner = {"GITHUB_STEP_SUMMARY": str(summary), "HOME": str(suite.root)}
    for new, status, headline in [("builds/new", 1, "Regressed"), ("None", 0, "No regression")]:
        inputs = {"base": "None", "new": new, "tank_url": suite.url}
        assert run_step("gate.yml", "gate", "gate", inputs, **runner) == status
        assert summary.read_text().startswith(f"## {headline} in 1 case")
    gate = yaml.safe_load((WORKFLOWS / "gate.yml").read_text())
    assert (suite.root / gate["jobs"]["gate"]["steps"][-1]["with"]["path"] / "gate.json").exists()
    assert not any(x["required"] for x in gate[True]["workflow_call"]["secrets"].values())


def test_the_gates_artifact_has_a_name_that_github_takes(suite):
    assert run_step("gate.yml", "gate", "artifact", {"device": "cuda://1"}, GITHUB_OUTPUT="o") == 0
    assert (suite.root / "o").read_text() == "name=gate-cuda___1\n"


def test_every_step_that_runs_models_is_given_the_hubs_token():
    jobs = [
        x for file in WORKFLOWS.iterdir() for x in yaml.safe_load(file.read_text())["jobs"].values()
    ]
    steps = [step for job in jobs for step in job.get("steps", ())]
    running = [
        x for x in steps if re.search(r"shark (nightly|gate)|pytest|ci/run", x.get("run", ""))
    ]
    given = [x.get("env", {}) for x in running] + [
        x.get("secrets", {}) for x in jobs if "uses" in x
    ]
    assert given and all(each.get("HF_TOKEN") == "${{ secrets.HF_TOKEN }}" for each in given)


@pytest.mark.parametrize("has_gpu", [False, True])
def test_a_hosted_runner_with_a_gpu_gets_cudas_torch_and_no_lavapipe(suite, has_gpu):
    tools = {
        "nvidia-smi": "exit 0" if has_gpu else "exit 9",
        "apt-get": "",
        "sudo": 'echo "$@"',
        "pip": 'echo "$PIP_EXTRA_INDEX_URL"',
    }
    for name, script in tools.items():
        (suite.root / name).write_text(f"#!/bin/sh\n{script}\n")
        (suite.root / name).chmod(0o755)
    action = yaml.safe_load((WORKFLOWS.parent / "actions/setup/action.yml").read_text())
    variables = {"PATH": str(suite.root), "RUNNER_ENVIRONMENT": "github-hosted"}
    command = [shutil.which("bash"), "-e", "-c", action["runs"]["steps"][-1]["run"]]
    said = subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout
    assert "libvulkan1" in said
    assert ("mesa" in said, "whl/cpu" in said) == (not has_gpu, not has_gpu)


def test_an_upgrade_is_gated_between_its_two_pins(suite):
    git = "git -c user.name=test -c user.email=test@example.invalid"
    for version in ("3.13.0", "3.14.0"):
        (suite.root / "constraints.txt").write_text(f"numpy==2\niree-base-compiler=={version}\n")
        commit = f"git init -q && git add constraints.txt && {git} commit -qm pin"
        subprocess.run(commit, shell=True, check=True)
    assert run_step("upgrade.yml", "pins", "pins", GITHUB_OUTPUT="output") == 0
    assert (suite.root / "output").read_text() == "base=3.13.0\nnew=3.14.0\n"
