"""shark hunt"""

import argparse
import collections
import secrets
from pathlib import Path
from typing import Any

from shark import settings as options
from shark.cli import arguments as shared
from shark.hunt.plan import SHARES
from shark.schema import values
from shark.schema.hunt import LIST, Hunt

_SHOWN = 40


def declare(commands: Any) -> None:
    names = ("models", "local_tank_cache", "device", "device_target", "iree_dir", "compile_only")
    parser = shared.command(commands, "hunt", hunt, names)
    shared.declare_output(parser, "shark_hunt")
    text = "whose operators to draw; give it again for more (default: all that are installed)"
    parser.add_argument("--framework", choices=SHARES, action="append", default=[], help=text)
    text = "draw only these operators, as in Pad or '*pool*'; give it again for more"
    parser.add_argument("--operator", action="append", default=[], metavar="NAME", help=text)
    text = "seconds of search; confirming and reducing what it finds are extra (default: 600)"
    parser.add_argument(
        "--budget", type=values.number(float, 0), default=600, metavar="SECONDS", help=text
    )
    text = "stop after this many programs, if the budget lasts"
    parser.add_argument("--programs", type=values.number(int, 0), metavar="N", help=text)
    text = "the same seed, in a new folder, draws the same programs (default: a random one)"
    parser.add_argument("--seed", type=values.number(int, 0), metavar="N", help=text)
    text = "report only what this gets right: a release, a build folder, a device, or flags"
    parser.add_argument("--against", metavar="SIDE", help=text)
    text = "seconds after which a compile or a run counts as a hang (default: 5)"
    parser.add_argument(
        "--deadline", type=values.number(float, 0.1), default=5, metavar="SECONDS", help=text
    )


def hunt(arguments: argparse.Namespace) -> int:
    """Search for IREE's bugs, with small programs of the frameworks' operators.

    Each cause becomes a row of DIR/found.csv, with a bug report. Exits with 1 if it found any that
    was new to the folder. The default device is cpu.
    """
    from shark.hunt import search

    wanted = search.Options(
        frameworks=arguments.framework,
        operators=arguments.operator,
        budget=arguments.budget,
        programs=arguments.programs,
        seed=secrets.randbelow(10**6) if arguments.seed is None else arguments.seed,
        against=arguments.against,
        deadline=arguments.deadline,
    )
    found = search.hunt(arguments.output, options.from_options(arguments), wanted)
    print(*_summary(found, arguments.output), sep="\n")
    return 1 if found.last.new else 0


def _summary(found: Hunt, folder: Path) -> list[str]:
    last, lines = found.last, []
    new = [found.causes[name] for name in last.new]
    for cause in new[:_SHOWN]:
        where = f"{cause.chain.framework}, {cause.chain.shape}, {', '.join(cause.devices)}"
        lines += [
            f"{cause.kind}: {', '.join(cause.chain.operators)} ({where})",
            f"  {cause.summary}",
        ]
        if cause.report:
            lines.append(f"  bug report: {folder / cause.report / 'README.md'}")
        if cause.why_unreduced:
            lines.append(f"  not reduced: {cause.why_unreduced}")
    if new[_SHOWN:]:
        lines.append(f"… and {len(new[_SHOWN:])} more")
    lines += [f"mended: {name}" for name in last.mended]
    if last.dropped:
        lines.append(f"left out, since they did not fail again alone: {last.dropped}")
    kinds = collections.Counter(cause.kind for cause in new)
    counts = "".join(f"\n  {count} × {kind}" for kind, count in kinds.items())
    return [
        *lines,
        f"\ntried {last.programs:,} programs in {last.seconds:.0f} s, with --seed {last.seed}; "
        f"{last.judged:,} got a verdict",
        f"new causes: {len(new)}{counts}",
        f"all causes: {folder / LIST}",
    ]
