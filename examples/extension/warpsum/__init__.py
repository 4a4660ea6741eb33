"""Sums a tensor of int32 with the best kernel that was built for its GPU."""

from importlib.util import find_spec

import torch

torch.ops.load_library(find_spec("warpsum._C").origin)

total = torch.ops.warpsum.total
kernel_for = torch.ops.warpsum.kernel_for
