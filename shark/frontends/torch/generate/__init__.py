"""`#generate`: a transformers model as `prefill` and `decode`, which hand on a KV cache."""

from shark.frontends.torch.generate.entry import build

__all__ = ["build"]
