"""Plant seeded faults at every stage of real runs. None may end green.

Damage to the cache may instead be healed, and then the files that were used must be the sound ones.
"""

import collections
import random
import shutil

from benchmarks import scratch_suite
from tests.programs import X, identity

EACH = 10
SIGNALS = ("SEGV", "ABRT", "BUS", "ILL", "FPE", "KILL", "TERM")
# Runs the real tool, then goes to the folder that holds its outputs.
AFTER = """"$REAL" "$@" || exit
for a; do case $a in --output=@*) cd "$(dirname "${a#*@}")";; esac; done; """
# Runs the real tool, with one of its files on the device that is always full.
FULL = """for a; do shift; case $a in {}) a={}/dev/full;; esac; set -- "$@" "$a"; done
exec "$REAL" "$@"; """


def tool_faults(chance):
    """The tool, and the script in its place."""
    out, value = f"output{chance.randrange(2)}.npy", 128 + 4 * chance.randrange(4)

    def overwrite(data, at):
        return f"{AFTER}printf '{data}' | dd of={out} bs=1 seek={at} conv=notrunc"

    run, build, signal = "iree-run-module", "iree-compile", chance.choice(SIGNALS)
    return {
        "a changed value": (run, overwrite(f"\\{chance.randrange(0o102, 0o177):o}", value + 3)),
        "a NaN": (run, overwrite("\\300\\177", value + 2)),
        "a dropped output": (run, f"{AFTER}rm {out}"),
        "swapped outputs": (
            run,
            f"{AFTER}mv output0.npy t; mv output1.npy output0.npy; mv t output1.npy",
        ),
        "a cut output": (run, f"{AFTER}truncate -s {chance.randrange(144)} {out}"),
        "a runner that does nothing": (run, "exit 0"),
        "a runner that fails late": (run, f'"$REAL" "$@"; exit {chance.randrange(1, 256)}'),
        "a runner that crashes late": (run, f'"$REAL" "$@"; kill -{signal} $$'),
        "a runner that hangs": (run, '"$REAL" "$@"; sleep 99'),
        "a full disk in the run": (run, FULL.format(f"*{out}", "--output=@")),
        "a compiler that does nothing": (build, "exit 0"),
        "a compiler that crashes late": (build, f'"$REAL" "$@"; kill -{signal} $$'),
        "a compiler that hangs": (build, "sleep 99"),
        # The program is the first 640 bytes. The runtime does not read the rest of the archive.
        "a cut module": (
            build,
            f'"$REAL" "$@"; truncate -s {chance.randrange(600)} cache/tmp/*/*.vmfb',
        ),
        "a full disk in the compile": (build, FULL.format("*module.vmfb", "")),
    }


def damage(path, chance):
    data = bytearray(path.read_bytes())
    if chance.getrandbits(1):
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    else:
        del data[chance.randrange(len(data)) :]
    path.write_bytes(data)


def main(suite, chance):
    suite.plain("pair", identity("4xf32", "4xf32"), [X, X + 1], [X, X + 1])
    suite.entry("own", padding=400_000)
    for _ in range(EACH):
        for fault, (tool, script) in tool_faults(chance).items():
            shutil.rmtree(suite.tools, ignore_errors=True)
            suite.wrap(tool, script)
            limit = ["--stage_timeout=0.7"] * ("hangs" in fault)
            yield fault, "red" if suite.case("pair", *limit).red else "GREEN"
    shutil.rmtree(suite.tools)
    for _ in range(3 * EACH):
        path = chance.choice(
            [x for x in sorted(suite.tank.glob("own_*/[!.]*")) if x.suffix != ".json"]
        )
        sound = path.read_bytes()
        damage(path, chance)
        shutil.rmtree(suite.cache / "entries")
        yield "a damaged file in the tank", "red" if suite.case("own").red else "GREEN"
        path.write_bytes(sound)
    for _ in range(3 * EACH):
        assert not suite.case("own").red
        patterns = ("entries/*/own_*/*/[!.]*", "modules/own_*/*/module.vmfb")
        path = chance.choice(sorted(x for each in patterns for x in suite.cache.glob(each)))
        damage(path, chance)
        damaged = path.read_bytes()
        red = suite.case("own").red
        yield (
            "a damaged file in the cache",
            "red" if red else "GREEN" if path.read_bytes() == damaged else "healed",
        )
    for n in range(EACH):
        suite.entry("own", padding=400_000, reference=lambda x, n=n: (3 + n) * x)
        yield (
            "a stale entry, with --update_tank",
            "red" if suite.case("own", "--update_tank").red else "GREEN",
        )


if __name__ == "__main__":
    with scratch_suite() as suite:
        counts = collections.Counter(main(suite, random.Random(0)))
    for (fault, outcome), count in counts.items():
        print(f"{count:3} {outcome:6} {fault}")
    green = sum(count for (_, outcome), count in counts.items() if outcome == "GREEN")
    print(f"{counts.total()} faults, {green} green")
    raise SystemExit(bool(green))
