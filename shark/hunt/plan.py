"""Choosing what to try next: what has been tried least, and joins of what works alone."""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass

from shark.schema.hunt import Hunt, Operator

# The frameworks that have a table, and each one's share of the programs.
SHARES = {"onnx": 9, "torch": 9, "jax": 2}
_JOINED_SHARE, _FOLLOWERS = 0.4, 16


@dataclass(frozen=True, kw_only=True)
class Plan:
    framework: str
    seed: int
    operator: str
    tried: tuple[str, ...] = ()  # the traits that this operator has had
    length: int = 1
    followers: tuple[str, ...] = ()  # the operators that may come after it, where they fit
    # Those of them all that are known to go wrong on extreme inputs, which would only show again.
    not_extreme: tuple[str, ...] = ()


def next_plan(hunt: Hunt, tables: Mapping[str, Mapping[str, int]], rng: random.Random) -> Plan:
    """`tables` has each framework's operators, with the ways in which each can be called.

    The draw is counted in `hunt`.
    """
    [framework] = rng.choices(list(tables), [SHARES[name] for name in tables])
    ways, known = tables[framework], hunt.operators.setdefault(framework, {})
    seed = rng.getrandbits(32)
    extreme = {x.name for x in hunt.causes.values() if x.kind == "wrong on extreme inputs"}
    sound = {name: _soundness(known[name], extreme) for name in ways if name in known}
    joinable = {name: share**3 * ways[name] for name, share in sound.items() if share}
    if joinable and rng.random() < _JOINED_SHARE * len(sound) / len(ways):
        chosen = rng.choices(list(joinable), list(joinable.values()), k=_FOLLOWERS + 1)
        return Plan(
            framework=framework,
            seed=seed,
            operator=chosen[0],
            length=rng.choice((2, 2, 3, 3, 4)),
            followers=tuple(chosen[1:]),
            not_extreme=tuple(name for name in chosen if extreme & _causes(known[name])),
        )

    def overdue(name: str) -> float:
        """An operator with many ways gets many turns, but few if none has yet passed."""
        if name not in known:
            return 1000 * ways[name] * rng.random()
        return (
            math.pow(ways[name], 0.7)
            * (0.3 + sound[name])
            / (known[name].drawn or 0.01)
            * (1 + rng.random())
        )

    operator = max(ways, key=overdue)
    tried = known.setdefault(operator, Operator())
    tried.drawn += 1
    return Plan(framework=framework, seed=seed, operator=operator, tried=tuple(tried.traits))


def _causes(operator: Operator) -> set[str]:
    return {name for each in operator.verdicts.values() for name in each.failed}


def _soundness(operator: Operator, extreme: set[str]) -> float:
    """The share of its programs that were right on typical and edge inputs."""
    right = every = 0
    for each in operator.verdicts.values():
        right += (
            each.passed
            + each.compiled
            + sum(count for x, count in each.failed.items() if x in extreme)
        )
        every += each.passed + each.compiled + sum(each.failed.values())
    return right / (every + sum(operator.no_verdict.values())) if right else 0
