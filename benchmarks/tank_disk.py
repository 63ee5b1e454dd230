"""The peak disk use of the nightly's tank job: the install, and what it holds while it builds.

python -m benchmarks.tank_disk [COUNT] takes the catalogue's COUNT largest rows (default: all).
The tank itself stands for a bucket, and is not counted.
"""

import csv
import subprocess
import sys
import time

import pytest

from benchmarks import CATALOGUE, scratch_suite
from shark.text import scaled


def used(*folders):
    said = subprocess.run(["du", "-sck", *folders], capture_output=True, text=True).stdout
    return int(said.split()[-2]) << 10


if __name__ == "__main__":
    rows = list(csv.DictReader(CATALOGUE.open(newline="")))
    rows.sort(key=lambda row: -int(row["param_count"] or 0))
    with scratch_suite() as suite, pytest.MonkeyPatch.context() as patch:
        (suite.root / "elsewhere").mkdir()
        for variable in ("TMPDIR", "HF_HOME"):
            patch.setenv(variable, str(suite.root / "elsewhere"))
        patch.setenv("PYTHONPATH", str(CATALOGUE.parent))
        (suite.root / "elsewhere/tank").symlink_to(CATALOGUE.parent / "tank")
        with (models := suite.root / "elsewhere/models.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows[: int(sys.argv[1]) if sys.argv[1:] else None])
        words = ["nightly", "--open", "--keep_nothing", f"--models={models}", *suite.options()]
        job, peak = subprocess.Popen([sys.executable, "-m", "shark", *words]), 0
        while job.poll() is None:
            peak = max(peak, used(suite.cache, suite.root / "elsewhere"))
            time.sleep(0.5)
        left, install = used(suite.cache, suite.root / "elsewhere"), used(sys.prefix)
    sizes = (scaled(x, "B") for x in (install, peak, install + peak, left))
    print("install {}, building {} at most: {} in all; {} is left".format(*sizes))
