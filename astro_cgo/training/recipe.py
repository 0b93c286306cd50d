"""All that decides a training run. The defaults are those of the shipped model."""

from dataclasses import dataclass

from ..errors import InputError


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train.

    Attributes
    ----------
    steps, batch : int
        How many steps, and how many examples in each.
    side : int
        The size of a simulated scene, in pixels.
    pool, reuse : int
        How many scenes are at hand at once, and how often each is drawn before it is replaced.
    rate : float
        The highest learning rate.
    tree_share : float
        The share of the examples in which the heads get the tree's proposals, as the hybrid's do.
    smoothness : float
        The weight of the smoothness term of the mask loss.
    train_normalisation : bool
        Whether the clip and gamma are learned. They are held for the first tenth of the steps.
    bfloat16 : bool
        Whether to compute in half precision, which is faster on hardware that has it and far slower elsewhere.
    seed : int
    """

    steps: int = 10000
    batch: int = 2
    side: int = 384
    pool: int = 200
    reuse: int = 16
    rate: float = 0.004
    tree_share: float = 0.5
    smoothness: float = 0.5
    train_normalisation: bool = True
    bfloat16: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in (("steps", 1), ("batch", 1), ("side", 64), ("pool", 1), ("reuse", 1), ("seed", 0)):
            if getattr(self, name) < least:
                raise InputError(f"{name} must be at least {least}, not {getattr(self, name)}")
        if not 0 < self.rate < 1:
            raise InputError(f"rate must lie between 0 and 1, not {self.rate}")

    def rate_at(self, step: float) -> float:
        """Warm up, hold, and fall linearly over the last three fifths."""
        return self.rate * min((step + 1) / min(150, 0.1 * self.steps + 1), 1, (self.steps - step) / (0.6 * self.steps))
