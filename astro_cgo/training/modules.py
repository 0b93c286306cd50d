"""The network of Nguyen (2021), section 5.3, made small: a backbone with a centre map, and the heads."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..detectors.networks.layout import ATTRIBUTES, CLASSES, CONDITIONS, FEATURES, POINTS, RADII, WINDOW
from ..segmentation.soft_masks import MASK
from ..simulate.outlines import FLOOR

WIDTHS = (16, 32, 48, 64, 64)  # of the pyramid's levels
HIDDEN = 192  # the width of the heads


class Normalisation(nn.Module):
    """Trainable clip and gamma (equation 5.1), made odd and linear at 0, as half of the sky's pixels are negative.

    It gives three views: the coadd and the matched channel over their whole range, and the faint end of the latter.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_softening = nn.Parameter(torch.tensor([1.5, 3.0]).log().view(1, 2, 1, 1))
        self.log_gamma = nn.Parameter(torch.tensor([0.05, 0.05]).log().view(1, 2, 1, 1))
        self.log_clip = nn.Parameter(torch.tensor([1e5, 1e6]).log().view(1, 2, 1, 1))
        self.log_faint_clip = nn.Parameter(torch.tensor(9.0).log())

    def forward(self, planes: Tensor) -> Tensor:
        size = torch.minimum(planes.abs(), self.log_clip.exp()) * (-self.log_softening).exp()
        stretched = (((size + 1).log() * self.log_gamma.exp()).exp() - 1) * (-self.log_gamma).exp()
        faint = torch.minimum(planes[:, 1:], self.log_faint_clip.exp()) * 0.3
        return torch.cat([planes.sign() * stretched, faint], 1)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.second(self.first(x).relu())).relu()


class Backbone(nn.Module):
    """A feature pyramid, with a region proposal network that marks centres on its first four levels."""

    def __init__(self) -> None:
        super().__init__()
        pairs, outputs = list(pairwise(WIDTHS)), (32, *WIDTHS[1:])
        self.normalisation = Normalisation()
        self.stem, self.tint = nn.Conv2d(3, WIDTHS[0], 4, 2, 1), nn.Conv2d(2, WIDTHS[0], 3, padding=1)
        self.condition = nn.Linear(CONDITIONS, WIDTHS[0] + WIDTHS[1])
        self.first = Residual(WIDTHS[0])
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairs)
        self.blocks = nn.ModuleList(Residual(width) for width in WIDTHS[1:])
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs)
        self.merge = nn.ModuleList(nn.Conv2d(WIDTHS[i], outputs[i], 3, padding=1) for i in range(len(pairs)))
        self.features = nn.ModuleList(nn.Conv2d(width, FEATURES, 1) for width in outputs)
        self.centres = nn.ModuleList(nn.Conv2d(width, 6, 1) for width in outputs[: len(RADII)])

    def forward(self, planes: Tensor, colours: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the table of features, (cell, feature), and the centre map, (logit and deltas, cell)."""
        shifts = self.condition(conditions)[:, :, None, None].split([*WIDTHS[:2]], 1)
        with torch.autocast(planes.device.type, enabled=False):  # a faint blend is a small change of a large log
            x = self.stem(self.normalisation(planes).contiguous(memory_format=torch.channels_last))
        levels = [self.first((x + self.tint(colours) + shifts[0]).relu())]
        for index, (down, block) in enumerate(zip(self.down, self.blocks, strict=True)):
            levels.append(block((down(levels[-1]) + shifts[1] if index == 0 else down(levels[-1])).relu()))
        for index in reversed(range(len(self.up))):
            context = functional.interpolate(self.up[index](levels[index + 1]), scale_factor=2.0)
            levels[index] = self.merge[index]((levels[index] + context).relu()).relu()
        table = [
            conv(x).permute(0, 2, 3, 1).reshape(-1, FEATURES) for conv, x in zip(self.features, levels, strict=True)
        ]
        centres = [conv(x).reshape(6, -1) for conv, x in zip(self.centres, levels, strict=False)]
        return torch.cat(table), torch.cat(centres, 1)


class Heads(nn.Module):
    """RoIAlign, and the score, class, box and mask heads. They take proposals from any source."""

    def __init__(self) -> None:
        super().__init__()
        self.look, self.numbers = nn.Linear(POINTS * FEATURES, HIDDEN), nn.Linear(3 + CONDITIONS + ATTRIBUTES, HIDDEN)
        self.judge, self.draw = nn.Linear(HIDDEN, HIDDEN // 2), nn.Linear(HIDDEN, HIDDEN)
        self.values, self.mask = nn.Linear(HIDDEN // 2, 1 + len(CLASSES) + 5), nn.Linear(HIDDEN, MASK**2)

    def forward(self, features: Tensor, rows: Tensor, weights: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """Return each box's logit, class logits and deltas, and its mask: the log of its light over its edge's."""
        samples = sum(
            features.index_select(0, rows[corner].reshape(-1)) * weights[corner].reshape(-1, 1) for corner in range(4)
        )
        x = (self.look(torch.reshape(samples, (-1, POINTS * FEATURES))) + self.numbers(numbers)).relu()
        return self.values(self.judge(x).relu()), self.mask(self.draw(x).relu())


class Network(nn.Module):
    """Both halves. ``init`` gives the weights that training starts from."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone, self.heads = Backbone(), Heads()

    @torch.no_grad()
    def init(self, generator: torch.Generator) -> None:
        for name, module in self.named_modules():
            if isinstance(module, nn.Conv2d | nn.Linear) and module.bias is not None:
                quiet = any(part in name for part in ("second", "centres", "values", "mask", "condition", "tint"))
                module.weight.normal_(0, (0.2 if quiet else 1.1) / module.weight[0].numel() ** 0.5, generator=generator)
                module.bias.zero_()
                module.bias[0] -= 4 * ("centres" in name)
        steps = np.linspace(-WINDOW, WINDOW, MASK)
        self.heads.mask.bias.copy_(
            torch.tensor(np.maximum(2.5 * (0.9 - np.hypot(steps, steps[:, None])), FLOOR).ravel())
        )
