"""The gate's workflows, by running their own shell steps."""

import os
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
        variables[variable] = str(values[expression.split()[1].removeprefix("inputs.")])
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(["bash", "-e", "-c", step["run"]], env=os.environ | variables).returncode


@pytest.mark.slow
def test_the_gate_runs_on_builds_from_an_artifact_and_writes_the_job_summary(suite):
    suite.plain("m")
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
    assert "secrets" not in (WORKFLOWS / "gate.yml").read_text()


def test_an_upgrade_is_gated_between_its_two_pins(suite):
    git = "git -c user.name=test -c user.email=test@example.invalid"
    for version in ("3.13.0", "3.14.0"):
        (suite.root / "constraints.txt").write_text(f"numpy==2\niree-base-compiler=={version}\n")
        commit = f"git init -q && git add constraints.txt && {git} commit -qm pin"
        subprocess.run(commit, shell=True, check=True)
    assert run_step("upgrade.yml", "pins", "pins", GITHUB_OUTPUT="output") == 0
    assert (suite.root / "output").read_text() == "base=3.13.0\nnew=3.14.0\n"
