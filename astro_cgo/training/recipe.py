"""All that decides a training run. The defaults are those of the shipped model."""

import numbers
from dataclasses import dataclass

from ..errors import InputError

MINIMA = {"steps": 1, "batch": 1, "side": 64, "pool": 1, "reuse": 1, "seed": 0}

# The schedule of the learning rate, chosen by trial on simulated fields.
MAX_WARM_UP_STEPS = 150
WARM_UP_SHARE = 0.1  # of the steps of a shorter run
DECAY_SHARE = 0.6  # of the steps, at the end, over which the rate falls to 0


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train. The defaults are those of the shipped model's first run.

    Parameters
    ----------
    steps : int, optional
        How many times the weights are updated.
    batch : int, optional
        How many examples each step takes.
    side : int, optional
        The size of a scene, in pixels. It is at least 64.
    pool : int, optional
        How many scenes are at hand at once.
    reuse : int, optional
        How often each scene is drawn, with new noise, before it is replaced.
    rate : float, optional
        The highest learning rate.
    tree_share : float, optional
        The share of the examples in which the heads get the tree's proposals, as the hybrid's do.
    smoothness : float, optional
        The weight of the smoothness term of the mask loss.
    train_normalisation : bool, optional
        Whether the clip and gamma are learned. They are held for the first tenth of the steps.
    bfloat16 : bool, optional
        Whether to compute in half precision, which is faster on hardware that has it and far slower elsewhere.
    seed : int, optional
        The same seed gives the same run.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If a value is out of its range.

    References
    ----------
    Nguyen, T. X. (2021). *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, sections 5.3.1 (the normalisation) and 5.3.3 (the smoothness). PhD thesis,
    Université Gustave Eiffel. https://theses.hal.science/tel-03622555v1

    Examples
    --------
    >>> from astro_cgo.training import Recipe
    >>> Recipe(steps=2000, rate=0.002).rate_at(500)
    0.002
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
        for name, least in MINIMA.items():
            value = getattr(self, name)
            if not isinstance(value, numbers.Real):
                raise InputError(f"{name} must be a plain number, not {value!r}")
            if value < least:
                raise InputError(f"{name} must be at least {least}, not {value}")
        if not 0 < self.rate < 1:
            raise InputError(f"rate must lie between 0 and 1, not {self.rate}")

    def rate_at(self, step: float) -> float:
        """Give the learning rate at a step. It rises, holds, and falls linearly over the last three fifths.

        Parameters
        ----------
        step : float
            From 0 to ``steps``.

        Returns
        -------
        float
            At most ``rate``.
        """
        rising = (step + 1) / min(MAX_WARM_UP_STEPS, WARM_UP_SHARE * self.steps + 1)
        falling = (self.steps - step) / (DECAY_SHARE * self.steps)
        return self.rate * min(rising, 1, falling)
