"""Run a model with 16-bit weights on a processor that can only multiply 32-bit numbers quickly.

Such a processor is many times slower in 16 bits, and 32-bit weights would need twice the memory. So the large weights
stay as they are, and each is widened a slice at a time as it is used.
"""

from functools import partial

import torch
from torch import nn

_SLICE = 2**21
"""How many weights are widened at once."""
_FEW_ROWS = 3
"""For so few tokens, widening the weights would take longer than multiplying them as they are."""
_SOME_ROWS = range(32, 129)
"""For these numbers of tokens, the product is quicker if it is stored by columns."""
_SMALL_BATCH = 8
"""Up to this many tokens, a quarter of a slice is quicker, since it stays in the processor's cache."""


def needs_widening(weights: torch.dtype) -> bool:
    """Whether this processor lacks the instructions for weights of this type."""
    if weights == torch.bfloat16:
        return not (torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return bool(weights == torch.float16)


def compute_in_float32(network: nn.Module) -> None:
    room = torch.empty(_SLICE, dtype=torch.float32)
    for module in network.modules():
        if type(module) is nn.Linear:
            module.forward = partial(_linear, module, room)
        elif isinstance(module, nn.Embedding):
            module.register_forward_hook(lambda module, inputs, output: output.float())
        else:
            for weights in module.parameters(recurse=False):
                weights.data = weights.data.float()


def _linear(layer: nn.Linear, room: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    rows = inputs.reshape(-1, layer.in_features)
    if len(rows) <= _FEW_ROWS:
        return nn.functional.linear(inputs.to(layer.weight.dtype), layer.weight, layer.bias).float()
    shape = len(rows), layer.out_features
    by_columns = len(rows) in _SOME_ROWS or len(rows) <= _SMALL_BATCH
    outputs = rows.new_empty(shape[::-1]).T if by_columns else rows.new_empty(shape)
    step = len(room) // layer.in_features // (4 if len(rows) <= _SMALL_BATCH else 1)
    for weights, part in zip(layer.weight.split(step), outputs.split(step, dim=1), strict=True):
        torch.mm(rows, room[: weights.numel()].view_as(weights).copy_(weights).T, out=part)
    outputs = outputs.contiguous().view(*inputs.shape[:-1], -1)
    return outputs if layer.bias is None else outputs + layer.bias
