"""The peak disk use of the nightly's tank job: the install, and what it holds while it builds.

The job gets an empty folder as its home, its working folder and its place for temporary files.
The tank itself stands for a bucket, and is not counted.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import CATALOGUE
from shark.text import scaled


def used(folder):
    said = subprocess.run(["du", "-sk", folder], capture_output=True, text=True).stdout
    return int(said.split()[0]) << 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tank", type=Path, help="an empty folder, which is kept")
    parser.add_argument("-m", dest="tag", default="night", help="the rows' tag")
    arguments = parser.parse_args()
    words = ["nightly", "--open", "--keep_nothing", "-m", arguments.tag]
    words += [f"--models={CATALOGUE}", f"--tank_url={arguments.tank.absolute()}"]
    with tempfile.TemporaryDirectory() as home:
        places = dict.fromkeys(("HOME", "TMPDIR", "HF_HOME", "XDG_CACHE_HOME"), home)
        argv, peak = [sys.executable, "-m", "shark", *words], 0
        job = subprocess.Popen(argv, cwd=home, env=os.environ | places)
        while job.poll() is None:
            peak = max(peak, used(home))
            time.sleep(0.5)
        left, install = used(home), used(sys.prefix)
    sizes = (scaled(x, "B") for x in (install, peak, install + peak, left))
    print("install {}, building {} at most: {} in all; {} is left".format(*sizes))
    return job.returncode


if __name__ == "__main__":
    sys.exit(main())
