"""The objects found so far, as light profiles, with what is left of the image and who owns each pixel."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from .._kernels import profiles
from ..filtering.channels import Channels
from .candidates import Candidates
from .parameters import DEFAULT_PROFILES, ProfileParameters


@dataclass(frozen=True)
class Profiles:
    """One row for each candidate that was tried. Light is in sigmas of the matched channel, and sizes in pixels.

    Attributes
    ----------
    x, y : ndarray
        Its centre.
    peak : ndarray
        Its own light at its centre.
    neighbour_light : ndarray
        The light of the earlier profiles there.
    lies_on : ndarray
        The row that owned its centre before it, or -1.
    flux, half_light_radius : ndarray
        Of its profile; 0 if it was rejected.
    xx, xy, yy : ndarray
        The symmetric matrix, of determinant 1, that takes a circle to its isophotes.
    segment_radius : ndarray
        The radius of the circle that this matrix takes to the segment's edge.
    """

    x: NDArray
    y: NDArray
    peak: NDArray
    neighbour_light: NDArray
    lies_on: NDArray
    flux: NDArray
    half_light_radius: NDArray
    xx: NDArray
    xy: NDArray
    yy: NDArray
    segment_radius: NDArray

    @classmethod
    def from_rows(cls, rows: NDArray) -> "Profiles":
        """Take rows that are laid out like the kernel's ``Profile``."""
        x, y, peak, neighbour_light, previous_owner, *size_and_shape = np.ascontiguousarray(rows.T)
        return cls(x, y, peak, neighbour_light, previous_owner.astype(np.intp) - 1, *size_and_shape)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def centres(self) -> NDArray:
        """Rows of x and y."""
        return np.array([self.x, self.y]).T

    @property
    def fitted(self) -> NDArray:
        """Whether each passed its tests, and so has a profile."""
        return self.flux > 0


PROFILE_COLUMNS = len(fields(Profiles))


class Scene:
    """Fits candidates one after another, each to what the earlier ones have left of the matched channel.

    Attributes
    ----------
    image, residual : ndarray
        The matched channel, and the same less all profiles so far.
    owners : ndarray
        For each pixel, 1 + the row of the profile that is brightest there; 0 outside all their segments.
    filtered_psf_sigma : float
        The sigma of a point source in the image, in pixels.
    """

    def __init__(self, channels: Channels, parameters: ProfileParameters = DEFAULT_PROFILES) -> None:
        self.image = channels.matched
        self.residual = self.image.copy()
        self.owners = np.zeros(self.image.shape, np.int32)
        self.filtered_psf_sigma = channels.filtered_psf_sigma
        self._parameters = parameters
        self._isophote_snr = parameters.isophote * channels.pixel_noise
        self._owner_light = np.zeros(self.image.shape, np.float32)
        self._rows = np.zeros((0, PROFILE_COLUMNS))

    def __len__(self) -> int:
        return len(self._rows)

    def fit(self, candidates: Candidates) -> None:
        """Fit the candidates that pass their tests, and subtract them. Each gets a row, whether it passes or not."""
        if not len(candidates):
            return
        rows = np.zeros((len(candidates), PROFILE_COLUMNS))
        first_label = len(self) + 1
        profiles.fit_candidates(
            self.image,
            self.residual,
            self._owner_light,
            self.owners,
            candidates.to_rows(),
            first_label,
            self.filtered_psf_sigma,
            self._isophote_snr,
            vars(self._parameters),
            rows,
        )
        self._rows = np.concatenate([self._rows, rows])

    @property
    def profiles(self) -> Profiles:
        """All the candidates that have been tried, in order."""
        return Profiles.from_rows(self._rows)


def bright_pixels(channels: Channels, parameters: ProfileParameters = DEFAULT_PROFILES) -> NDArray:
    """Return the pixels that are too bright to be left as sky, even where no source's model reaches them."""
    return channels.matched > max(parameters.unowned_snr, parameters.isophote * channels.pixel_noise)
