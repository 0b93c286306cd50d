"""The network of Nguyen (2021), section 5.3, made small: a backbone with a centre map, and the heads.

The layers' names and their order are part of the formats of models and of checkpoints. The widths
and the starting values were chosen by trial on simulated fields.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..detectors.networks.layout import (
    BOX_COLUMNS,
    CONDITIONS,
    FEATURES,
    HEAD_NUMBERS,
    HEAD_VALUES,
    POINTS,
    RADII,
    WINDOW,
)
from ..segmentation.soft_masks import MASK
from ..simulate.outlines import FLOOR

WIDTHS = (16, 32, 48, 64, 64)  # channels in each level of the pyramid, on the way down
MERGED_WIDTHS = (32, *WIDTHS[1:])  # and on the way up
HIDDEN = 192  # the width of the heads
CELL_VALUES = 1 + BOX_COLUMNS  # a cell of the centre map has a logit and a box's deltas
FAINT_GAIN = 0.3  # brings the faint end of the matched channel to values near 1

# The starting weights have a standard deviation of a gain over the square root of the layer's inputs.
GAIN = 1.1
SMALL_GAIN = 0.2  # for the outputs, and for what is added to another path
SMALL_LAYERS = ("second", "centres", "values", "mask", "condition", "tint")
CENTRE_PRIOR_LOGIT = -4  # about 2% of the cells hold a centre


class Normalisation(nn.Module):
    """Trainable clip and gamma (equation 5.3), made odd and linear at 0, as half of the sky's pixels are negative.

    It gives three views: the coadd and the matched channel over their whole range, and the faint end of the latter.
    The softening and the clips are in sigmas.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_softening = nn.Parameter(torch.tensor([1.5, 3.0]).log().view(1, 2, 1, 1))
        self.log_gamma = nn.Parameter(torch.tensor([0.05, 0.05]).log().view(1, 2, 1, 1))
        self.log_clip = nn.Parameter(torch.tensor([1e5, 1e6]).log().view(1, 2, 1, 1))
        self.log_faint_clip = nn.Parameter(torch.tensor(9.0).log())

    def forward(self, planes: Tensor) -> Tensor:
        size = torch.minimum(planes.abs(), self.log_clip.exp()) * (-self.log_softening).exp()
        power = ((size + 1).log() * self.log_gamma.exp()).exp()  # (size + 1) ** gamma
        stretched = (power - 1) * (-self.log_gamma).exp()
        faint = torch.minimum(planes[:, 1:], self.log_faint_clip.exp()) * FAINT_GAIN
        return torch.cat([planes.sign() * stretched, faint], 1)


class Residual(nn.Module):
    """Two 3 x 3 convolutions, added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.second(self.first(x).relu())).relu()


class Backbone(nn.Module):
    """A feature pyramid, with a region proposal network that marks centres on its first four levels."""

    def __init__(self) -> None:
        super().__init__()
        pairs = list(pairwise(WIDTHS))
        self.normalisation = Normalisation()
        self.stem = nn.Conv2d(3, WIDTHS[0], 4, stride=2, padding=1)
        self.tint = nn.Conv2d(2, WIDTHS[0], 3, padding=1)  # the stem of the colour planes
        self.condition = nn.Linear(CONDITIONS, WIDTHS[0] + WIDTHS[1])  # gives biases to the first two levels
        self.first = Residual(WIDTHS[0])
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, stride=2, padding=1) for fine, coarse in pairs)
        self.blocks = nn.ModuleList(Residual(width) for width in WIDTHS[1:])
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs)
        self.merge = nn.ModuleList(nn.Conv2d(WIDTHS[i], MERGED_WIDTHS[i], 3, padding=1) for i in range(len(pairs)))
        self.features = nn.ModuleList(nn.Conv2d(width, FEATURES, 1) for width in MERGED_WIDTHS)
        self.centres = nn.ModuleList(nn.Conv2d(width, CELL_VALUES, 1) for width in MERGED_WIDTHS[: len(RADII)])

    def forward(self, planes: Tensor, colours: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the table of features, (cell, feature), and the centre map, (logit and deltas, cell)."""
        first_bias, second_bias = self.condition(conditions)[:, :, None, None].split([*WIDTHS[:2]], 1)
        with torch.autocast(planes.device.type, enabled=False):  # a faint blend is a small change of a large log
            x = self.stem(self.normalisation(planes).contiguous(memory_format=torch.channels_last))
        levels = [self.first((x + self.tint(colours) + first_bias).relu())]
        for down, block in zip(self.down, self.blocks, strict=True):
            x = down(levels[-1])
            if len(levels) == 1:
                x = x + second_bias
            levels.append(block(x.relu()))

        for index in reversed(range(len(self.up))):
            context = functional.interpolate(self.up[index](levels[index + 1]), scale_factor=2.0)
            levels[index] = self.merge[index]((levels[index] + context).relu()).relu()

        table = [
            conv(level).permute(0, 2, 3, 1).reshape(-1, FEATURES)
            for conv, level in zip(self.features, levels, strict=True)
        ]
        centres = [conv(level).reshape(CELL_VALUES, -1) for conv, level in zip(self.centres, levels, strict=False)]
        return torch.cat(table), torch.cat(centres, 1)


class Heads(nn.Module):
    """RoIAlign, and the score, class, box and mask heads. They take proposals from any source."""

    def __init__(self) -> None:
        super().__init__()
        self.look = nn.Linear(POINTS * FEATURES, HIDDEN)  # the shared layer, on the sampled features
        self.numbers = nn.Linear(HEAD_NUMBERS, HIDDEN)  # and on the box's sizes and attributes
        self.judge = nn.Linear(HIDDEN, HIDDEN // 2)  # the hidden layer of the score, the class and the box
        self.draw = nn.Linear(HIDDEN, HIDDEN)  # the hidden layer of the mask
        self.values = nn.Linear(HIDDEN // 2, HEAD_VALUES)
        self.mask = nn.Linear(HIDDEN, MASK**2)

    def forward(self, features: Tensor, rows: Tensor, weights: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """Return each box's logit, class logits and deltas, and its mask: the log of its light over its edge's."""
        samples = sum(
            features.index_select(0, rows[corner].reshape(-1)) * weights[corner].reshape(-1, 1) for corner in range(4)
        )
        shared = (self.look(torch.reshape(samples, (-1, POINTS * FEATURES))) + self.numbers(numbers)).relu()
        return self.values(self.judge(shared).relu()), self.mask(self.draw(shared).relu())


class Network(nn.Module):
    """The backbone and the heads."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone()
        self.heads = Heads()

    @torch.no_grad()
    def init(self, generator: torch.Generator) -> None:
        """Set the weights that training starts from."""
        for name, module in self.named_modules():
            if isinstance(module, nn.Conv2d | nn.Linear) and module.bias is not None:
                gain = SMALL_GAIN if any(part in name for part in SMALL_LAYERS) else GAIN
                module.weight.normal_(0, gain / module.weight[0].numel() ** 0.5, generator=generator)
                module.bias.zero_()
                if "centres" in name:
                    module.bias[0] = CENTRE_PRIOR_LOGIT

        # Every mask starts as an exponential disc, whose edge lies at 0.9 of its box's.
        steps = np.linspace(-WINDOW, WINDOW, MASK)
        disc = np.maximum(2.5 * (0.9 - np.hypot(steps, steps[:, None])), FLOOR)
        self.heads.mask.bias.copy_(torch.tensor(disc.ravel()))
