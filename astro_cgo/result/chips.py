"""The result of a camera of several chips, and writing any result as it is made."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from astropy.table import Table

from ..errors import InputError
from ..image.band import Chips, Observation
from ..io.locking import claimed
from ..io.results import writer
from ..io.results.destination import Destination
from ..io.results.layout import chip_notes, join_chips
from .single import Result


class ChipResults:
    """The sources of a camera's chips, as `Detector.detect` returns them for `Chips`.

    ``results["S29"]`` is that chip's `Result`, and ``len(results)`` the number of sources on all of them.
    Each chip's labels run from 1, and its positions are in its own pixels.

    Parameters
    ----------
    chips : dict of `Result`
        Each chip's result by its name.

    Attributes
    ----------
    chips : dict of `Result`
        As given.

    Examples
    --------
    >>> from astro_cgo import CGODetector, Chips
    >>> from astro_cgo.simulate import simulate_field
    >>> camera = Chips(("1", "2"), lambda chip: simulate_field("single", (128, 128), seed=int(chip)).data)
    >>> results = CGODetector().detect(camera)
    >>> results.to_table().colnames[:2], len(results) == len(results["1"]) + len(results["2"])
    (['chip', 'label'], True)
    """

    def __init__(self, chips: Mapping[str, Result]) -> None:
        self.chips = dict(chips)

    @property
    def bands(self) -> list[str]:
        """The bands' names."""
        return self._first.bands

    @property
    def settings(self) -> dict[str, Any]:
        """The detector and its settings."""
        return self._first.settings

    @property
    def notes(self) -> list[str]:
        """What was taken as what, and what was corrected, chip by chip."""
        return [note for chip, result in self.chips.items() for note in chip_notes(chip, result.notes)]

    @property
    def _first(self) -> Result:
        return next(iter(self.chips.values()))

    def __getitem__(self, chip: str) -> Result:
        return self.chips[chip]

    __iter__ = None  # it could mean the chips or the sources; iterate over ``chips`` or the table

    def __len__(self) -> int:
        return sum(len(result) for result in self.chips.values())

    def __repr__(self) -> str:
        return f"<ChipResults of {self.settings['detector']}: {len(self)} sources on {len(self.chips)} chips>"

    def to_table(self) -> Table:
        """Return one table of all chips.

        Returns
        -------
        `~astropy.table.Table`
            As from `Result.to_table`, with the name of each source's chip in the column ``chip``.
        """
        return join_chips({chip: result.to_table() for chip, result in self.chips.items()})

    def write(self, directory: str | os.PathLike, **options: Any) -> list[str]:
        """Write one catalogue, and one ``segmentation.fits`` with an image for each chip.

        Parameters
        ----------
        directory : path-like
            It is made if need be. The files appear whole or not at all.
        **options
            Those of `Result.write`.

        Returns
        -------
        list of str
            The files' paths.

        Raises
        ------
        ~astro_cgo.errors.OutputError
            If a file is in the way, another run is writing to the folder, or the disk is full.
        """
        inputs = {path for result in self.chips.values() for path in result._inputs}
        destination = Destination.make(directory, inputs=inputs, **options)
        return _write(destination, self.chips.items(), tuple(self.chips)).paths


def result_of_chip(saved: Result | ChipResults, chip: str | None, origin: str) -> Result:
    """Return the part of a stored result that goes with a chip, or with a lone image if ``chip`` is None."""
    if isinstance(saved, Result):
        if chip is not None:
            raise InputError(f"{origin} is of one image, but the files hold several chips: name one as file.fits[CHIP]")
        return saved
    if chip not in saved.chips:
        other = "one image" if chip is None else f"a chip {chip}"
        raise InputError(f"{origin} is of the chips {', '.join(saved.chips)}, but the files hold {other}")
    return saved[chip]


class Written(NamedTuple):
    """The paths of a result's files, and its number of sources."""

    paths: list[str]
    sources: int


def write_as_made(
    destination: Destination, data: Observation | Chips, make: Callable[[str | None, Observation], Result]
) -> Written:
    """Write the result that ``make(chip, observation)`` gives for an image, or for each chip with few in memory."""
    if isinstance(data, Chips):
        return _write(destination, ((chip, make(chip, observation)) for chip, observation in data), data.names)
    return _write(destination, [(None, make(None, data))], ())


def _write(destination: Destination, results: Iterable[tuple[str | None, Result]], chips: tuple[str, ...]) -> Written:
    counts = []

    def contents(chip: str | None, result: Result) -> writer.Contents:
        counts.append(len(result))
        return result._contents(destination.check_images, chip)

    with claimed(destination.directory):
        paths = writer.write(destination, (contents(chip, result) for chip, result in results), chips)
    return Written(paths, sum(counts))
