"""A seeded sample of ONNX's operator cases: the suite's verdicts against IREE's bare tools.

python -m benchmarks.operator_cases [COUNT]
"""

import collections
import random
import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks import scratch_suite
from shark.system import machine
from tests import operator_cases

RTOL, ATOL = 1e-3, 1e-7  # ONNX's own

if __name__ == "__main__":
    everything = operator_cases.collect()
    sample = random.Random(0).sample(everything, int(sys.argv[1]) if sys.argv[1:] else 500)
    with scratch_suite() as suite, ThreadPoolExecutor(machine.cores()) as pool:
        for case in sample:
            operator_cases.write(case, suite.root / case.name)
            suite.row(case.name, framework="onnx", source=case.name, rtol=RTOL, atol=ATOL)
        process = suite.start_test("-q", "-nauto", "-k", "_static_cpu", "--stage_timeout=60")
        results = suite.finish(process, timeout=None).results
        assert len(results) == len(sample)

        def judge(result):
            if "unsupported: " in result["message"]:
                return "unsupported"
            bare = operator_cases.bare_verdict(suite.root / result["model"], RTOL, ATOL)
            if bare == result["stage"] and result["cause"] != "harness":
                return f"agreed: {bare or 'passed'}"
            print(
                f"{result['model']}: bare {bare}, ours {result['stage']}: {result['message'][:300]}"
            )
            return "disagreed"

        counts = collections.Counter(pool.map(judge, results))
    print(f"{len(sample)} of {len(everything)}: {dict(counts)}")
