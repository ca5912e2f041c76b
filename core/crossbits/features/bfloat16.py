"""SigLIP's towers in bfloat16, for CPUs that multiply it natively. Importing this imports torch.

They describe a photo 2.4 times as fast as in float32. torch reaches oneDNN's packed weights in public only
through its compiler, which needs a C++ toolchain, so this calls the compiler's operators.
"""

from functools import cache
from typing import Any

import torch


class _PackedLinear(torch.nn.Module):
    """A linear layer whose weights are laid out once for oneDNN, which also applies the activation."""

    def __init__(self, linear: torch.nn.Linear, *, gelu: bool = False) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().bfloat16(), 256)
        self._bias = linear.bias.detach().bfloat16()
        self._activation: tuple[str, list[float], str] = ("gelu", [], "tanh") if gelu else ("none", [], "")

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, *self._activation)


class _OneAtATime(torch.nn.Module):
    """The pooling head rounds differently in a batch, by enough to turn a bit of some codes."""

    def __init__(self, head: torch.nn.Module) -> None:
        super().__init__()
        self.head = head

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.head(one) for one in batch.split(1)])


@cache
def is_native() -> bool:
    """Return whether bfloat16 is fast here. Emulated, it is several times slower than float32."""
    try:
        if hasattr(torch.cpu, "get_capabilities"):
            in_hardware = torch.cpu.get_capabilities().get("avx512_bf16", False)
        else:
            in_hardware = torch.cpu._is_avx512_bf16_supported()
        if in_hardware:  # These are the operators of torch's own compiler, which a build may lack or change.
            layer = _PackedLinear(torch.nn.utils.skip_init(torch.nn.Linear, 2, 2), gelu=True)
            layer(torch.zeros(1, 2, dtype=torch.bfloat16))
    except (AttributeError, RuntimeError):
        return False
    return bool(in_hardware)


def convert(tower: Any) -> None:
    """Turn a SigLIP text or vision model to bfloat16, in place, unless that has been done."""
    if tower.embeddings.position_embedding.weight.dtype == torch.bfloat16:
        return
    gelu = tower.config.hidden_act == "gelu_pytorch_tanh"
    for layer in tower.encoder.layers:
        if gelu:
            layer.mlp.fc1, layer.mlp.activation_fn = (
                _PackedLinear(layer.mlp.fc1, gelu=True),
                torch.nn.Identity(),
            )
        for block in (layer.self_attn, layer.mlp):
            for name, child in list(block.named_children()):
                if isinstance(child, torch.nn.Linear):
                    setattr(block, name, _PackedLinear(child))
    tower.head = _OneAtATime(tower.head)
    tower.to(torch.bfloat16)
