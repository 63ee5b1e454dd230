"""A warm `shark gate` whose sides have identical modules, beside one warm `shark test`."""

import statistics

from benchmarks import scratch_suite, timed
from tests.programs import X, binary

CASES, ROUNDS = 50, 5
IDLE_FLAG = "--iree-llvmcpu-use-fast-min-max-ops"  # another compile, with the same module


def run(suite, *words):
    seconds, ran = timed(lambda: suite.finish(suite.start(*words), timeout=None))
    assert ran.status == 0, ran.output
    return seconds, ran.output


if __name__ == "__main__":
    with scratch_suite() as suite:
        for number in range(CASES):
            x = X.repeat(number + 1)
            suite.entry(f"m{number}", binary(kind=f"{len(x)}xf32"), [x], [2 * x])
        options = [*suite.options(), "--device=cpu"]
        run(suite, "gate", *options, "-n2", "--", "None", IDLE_FLAG)
        for count, names in ((1, "m0_ and static"), (CASES, "static")):
            tests, gates = [], []
            for _ in range(ROUNDS):
                tests.append(run(suite, "test", *options, "-k", names)[0])
                seconds, said = run(suite, "gate", *options, "-k", names, "--", "None", IDLE_FLAG)
                assert f": {count} identical" in said, said
                gates.append(seconds)
            test, gate = statistics.median(tests), statistics.median(gates)
            print(f"{count} cases: test {test:.2f} s, gate {gate:.2f} s, {gate / test:.2f} times")
