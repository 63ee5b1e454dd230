"""Dispatch profiles against timing each dispatch alone, and FLOPs against torch's own counter."""

import contextlib

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import catalogue_case, timed
from shark import frontends
from shark.bench import cost, profile
from shark.diagnose.analyze import costs as analysis
from shark.frontends.model import prepared_model
from shark.frontends.torch.model import to_torch
from shark.pipeline.benchmark import profile_of
from shark.pipeline.trial import Trial
from shark.schema import tensors
from shark.settings import Settings


@contextlib.contextmanager
def trial_of(name):
    trial = Trial(catalogue_case(name), Settings())
    with trial.reporting(), trial.modules.cache.scratch() as scratch:
        yield trial, scratch


def profiles(name):
    with trial_of(name) as (trial, scratch):
        call = trial.check()
        quick, found = timed(profile_of, trial, call, scratch)
        slow, _ = timed(profile.one_by_one, call, trial.options, scratch, trial.journal)
    share = sum(each.seconds for each in found.dispatches) / found.call_seconds
    print(f"{name}: {share:.1%} of the call; {quick:.2f} s against {slow:.1f} s one by one")


def flops(name):
    with trial_of(name) as (trial, scratch):
        ours = cost.total_of(analysis.count(trial, cost.RULES)).flops
        model = prepared_model(frontends.locate(trial.case.row, scratch, trial.journal))
        inputs = trial.entry.manifest.programs["static"].sets[0].inputs
        model.module.set_attn_implementation("eager")  # the counter misses fused CPU attention
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            model.flat(*(to_torch(tensors.load(trial.entry.path, each)) for each in inputs))
    theirs = counter.get_total_flops()
    print(f"{name}: {ours / 1e9:.3f} GFLOP; torch {theirs / 1e9:.3f} ({ours / theirs - 1:+.2%})")


if __name__ == "__main__":
    profiles("microsoft/resnet-50")
    profiles("sentence-transformers/all-MiniLM-L6-v2")
    flops("microsoft/resnet-50")
    flops("google-bert/bert-base-uncased")
