"""Orthogonalised momentum (Muon) for the hidden weight matrices, and Adam for the rest.

Unless a comment gives another origin, the constants were chosen by trial on simulated fields.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.93
WEIGHT_DECAY = 0.02  # for each unit of the learning rate
MIN_MATRIX_ROWS = 16  # a layer with fewer outputs is one of the network's own, and is left to Adam
ADAM_RATE_SHARE = 0.4  # of the learning rate
ADAM_BETAS = (0.9, 0.99)

# These three are as in torch.optim.Muon.
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # of a singular value, its cube and its fifth power
UPDATE_RMS = 0.2  # for a learning rate of 1: about that of Adam's updates


def _orthogonalise(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values towards 1 by a quintic Newton-Schulz iteration."""
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide = matrix.T if is_tall else matrix  # whose Gram matrix is the smaller
    x = (wide / (wide.norm() + 1e-12)).to(dtype)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        x = linear * x + (quintic * gram @ gram + cubic * gram) @ x
    return x.T if is_tall else x


class Optimiser:
    """In so few steps, this learns several times as fast as Adam alone."""

    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.matrices: list[Tensor] = []
        others: list[Tensor] = []
        for weight in network.parameters():
            is_hidden_matrix = weight.ndim > 1 and len(weight) >= MIN_MATRIX_ROWS
            (self.matrices if is_hidden_matrix else others).append(weight)
        self.velocities = [torch.zeros_like(weight) for weight in self.matrices]
        self.adam = torch.optim.Adam(others, betas=ADAM_BETAS)

    @torch.no_grad()
    def step(self, rate: float, map_function: Callable = map) -> None:
        """Apply the gradients. ``map_function`` may share the matrices out among threads."""

        def update(index: int) -> None:
            gradient = self.matrices[index].grad
            if gradient is None:
                return
            weight = self.matrices[index].detach()  # no_grad does not reach other threads
            velocity = self.velocities[index]
            velocity.mul_(MOMENTUM).add_(gradient)
            nesterov = gradient + MOMENTUM * velocity
            change = _orthogonalise(nesterov.reshape(len(weight), -1), self.dtype)
            weight.mul_(1 - rate * WEIGHT_DECAY)
            weight.sub_(change.reshape(weight.shape), alpha=UPDATE_RMS * rate * max(change.shape) ** 0.5)

        list(map_function(update, range(len(self.matrices))))
        self.adam.param_groups[0]["lr"] = ADAM_RATE_SHARE * rate
        self.adam.step()

    def state_dict(self) -> dict[str, Any]:
        return {"velocities": self.velocities, "adam": self.adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for velocity, saved in zip(self.velocities, state["velocities"], strict=True):
            velocity.copy_(saved)
        self.adam.load_state_dict(state["adam"])
