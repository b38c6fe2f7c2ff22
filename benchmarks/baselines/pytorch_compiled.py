"""PyTorch's forms under `torch.compile`."""

import functools

from benchmarks.baselines import pytorch

get_baselines = functools.partial(pytorch.get_baselines, compiled=True)
