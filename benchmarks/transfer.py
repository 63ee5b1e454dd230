"""The memory that a 2 GB entry takes to fetch and to test, and the bytes that a republish sends."""

import os
import shutil
import subprocess
import sys
import urllib.request

from benchmarks import scratch_suite, timed
from tests.servers import serve_folder, serve_s3

# The harness's own process, apart from the tools that it starts.
MEASURED = """
import re, sys
from shark.cli import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def measure(suite, *words):
    command = [sys.executable, "-c", MEASURED, *words, *suite.options()]
    seconds, done = timed(subprocess.run, command, check=True, capture_output=True)
    return f"{int(done.stdout.split()[-1]) * 1024 / 1e6:.0f} MB, {seconds:.1f} s"


if __name__ == "__main__":
    for size in (2 * 10**6, 2 * 10**9):
        with (
            scratch_suite() as suite,
            serve_folder(suite.root / "published") as server,
            serve_s3(suite.root) as s3,
        ):
            os.environ.update(AWS_ENDPOINT_URL=s3, AWS_ACCESS_KEY_ID="x", AWS_SECRET_ACCESS_KEY="x")
            urllib.request.urlopen(urllib.request.Request(f"{s3}/tank", method="PUT")).close()
            entry = suite.entry("m", padding=size)
            _, again = (suite.snapshot("published", f"2026-01-0{n}_a", entry) for n in (1, 2))
            print(f"published again: {again.sent_bytes} of {again.total_bytes} bytes")
            suite.snapshot("s3://tank", "2026-01-01_a", entry)
            for suite.url in ("published", server.url, "s3://tank"):
                shutil.rmtree(suite.cache, ignore_errors=True)
                cold, warm = (measure(suite, "fetch") for _ in range(2))
                print(f"  {suite.url[:9]}: fetch {cold}; again {warm}")
            print(f"  test: {measure(suite, 'test', '--device=cpu')}")
