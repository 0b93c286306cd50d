"""Orthogonalised momentum (Muon) for the hidden weight matrices, and Adam for the rest."""

from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM, DECAY = 0.93, 0.02
ADAM_SHARE = 0.4  # of the learning rate


def _orthogonalise(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values towards 1 by a quintic Newton-Schulz iteration."""
    wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    x = (wide / (wide.norm() + 1e-12)).to(dtype)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x if wide is matrix else x.T


class Optimiser:
    """On so short a budget this learns several times as fast as Adam alone."""

    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.matrices = [weight for weight in network.parameters() if weight.ndim > 1 and len(weight) >= 16]
        self.velocities = [torch.zeros_like(weight) for weight in self.matrices]
        others = [weight for weight in network.parameters() if not any(weight is other for other in self.matrices)]
        self.adam = torch.optim.Adam(others, betas=(0.9, 0.99))

    @torch.no_grad()
    def step(self, rate: float, each: Any = map) -> None:
        """Apply the gradients; ``each`` maps a function over a list."""

        def update(index: int) -> None:
            weight, velocity = self.matrices[index].detach(), self.velocities[index]
            gradient = self.matrices[index].grad
            if gradient is not None:
                velocity.mul_(MOMENTUM).add_(gradient)
                change = _orthogonalise((gradient + MOMENTUM * velocity).reshape(len(weight), -1), self.dtype)
                weight.mul_(1 - rate * DECAY).sub_(
                    change.reshape(weight.shape), alpha=0.2 * rate * max(change.shape) ** 0.5
                )

        list(each(update, range(len(self.matrices))))
        self.adam.param_groups[0]["lr"] = ADAM_SHARE * rate
        self.adam.step()

    def state_dict(self) -> dict[str, Any]:
        return {"velocities": self.velocities, "adam": self.adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for velocity, saved in zip(self.velocities, state["velocities"], strict=True):
            velocity.copy_(saved)
        self.adam.load_state_dict(state["adam"])
