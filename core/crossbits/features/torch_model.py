"""SigLIP's towers in bfloat16, for CPUs that multiply it natively. Importing this imports torch."""

from typing import Any

import torch


class _OneAtATime(torch.nn.Module):
    """The pooling head rounds differently in a batch, by enough to turn a bit of some codes."""

    def __init__(self, head: torch.nn.Module) -> None:
        super().__init__()
        self.head = head

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.head(one) for one in batch.split(1)])


def is_native() -> bool:
    """Return whether bfloat16 is fast here. Emulated, it is several times slower than float32."""
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def convert(tower: Any) -> None:
    """Turn a SigLIP text or vision model to bfloat16, in place, unless that has been done."""
    if not isinstance(tower.head, _OneAtATime):
        tower.head = _OneAtATime(tower.head)
        tower.to(torch.bfloat16)
