"""Dispatch profiles against timing each dispatch alone, and FLOPs against torch's own counter."""

import contextlib

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import catalogue_case, timed
from shark.bench import cost, profile
from shark.diagnose.analyze import count_costs
from shark.frontends.inputs.prepare import prepared_model
from shark.frontends.requirements import locate
from shark.frontends.torch.eager import to_torch
from shark.pipeline import checked_module
from shark.pipeline.context import command_context
from shark.pipeline.obtain import obtain
from shark.schema import tensors
from shark.settings import Settings


@contextlib.contextmanager
def opened(name):
    case = catalogue_case(name)
    with command_context(case, Settings()) as context, context.cache.scratch() as scratch:
        yield case, context, scratch


def profiles(name):
    with opened(name) as (case, context, scratch):
        module = checked_module(case, context)
        quick, found = timed(profile.profile_of, module, scratch, context.journal)
        slow, _ = timed(profile.one_by_one, module, scratch, context.journal)
    share = sum(each.seconds for each in found.dispatches) / found.call_seconds
    print(f"{name}: {share:.1%} of the call; {quick:.2f} s against {slow:.1f} s one by one")


def flops(name):
    with opened(name) as (case, context, scratch):
        ours = cost.total_of(count_costs(case, cost.RULES, context)).flops
        model = prepared_model(locate(case.row, scratch, context.journal))
        entry = obtain(case.row, ["static"], context)
        inputs = entry.manifest.programs["static"].sets[0].inputs
        model.module.set_attn_implementation("eager")  # the counter misses fused CPU attention
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            model.named(*(to_torch(tensors.load(entry.path, each)) for each in inputs))
    theirs = counter.get_total_flops()
    print(f"{name}: {ours / 1e9:.3f} GFLOP; torch {theirs / 1e9:.3f} ({ours / theirs - 1:+.2%})")


if __name__ == "__main__":
    profiles("microsoft/resnet-50")
    profiles("sentence-transformers/all-MiniLM-L6-v2")
    flops("microsoft/resnet-50")
    flops("google-bert/bert-base-uncased")
