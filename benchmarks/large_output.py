"""The memory that checking a case takes, when each of its two outputs has 400 MB."""

import os
import sys

import numpy as np

from benchmarks import scratch_suite, timed

SIDE = 10_000
OUTER = f"""func.func @forward(%x: tensor<{SIDE}xf32>) -> tensor<{SIDE}x{SIDE}xf32> {{
  %empty = tensor.empty() : tensor<{SIDE}x{SIDE}xf32>
  %0 = linalg.broadcast ins(%x : tensor<{SIDE}xf32>) outs(%empty : tensor<{SIDE}x{SIDE}xf32>)
       dimensions = [0]
  return %0 : tensor<{SIDE}x{SIDE}xf32>
}}"""
# Prints the suite's own peak, and that of the largest tool that it ran. A child starts with its
# parent's ru_maxrss, so the first is read from /proc.
MEASURED = """
import re, resource, sys, shark.cli
status = shark.cli.main(sys.argv[1:])
own = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
tools = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"exit {status}; the suite: {own * 1024e-6:.0f} MB; IREE's tools: {tools * 1024e-6:.0f} MB")
"""

if __name__ == "__main__":
    with scratch_suite() as suite:
        inputs = np.random.default_rng(0).normal(size=(2, SIDE)).astype(np.float32)
        for name, error in (("right", 0), ("wrong", 1)):
            sets = [([x], [np.broadcast_to(x + error, (SIDE, SIDE))]) for x in inputs]
            suite.entry(name, OUTER, sets=sets)
            argv = [sys.executable, "-c", MEASURED, "check", name, *suite.options()]
            seconds, _ = timed(os.spawnv, os.P_WAIT, sys.executable, argv)
            print(f"{name}: {seconds:.1f} s", flush=True)
