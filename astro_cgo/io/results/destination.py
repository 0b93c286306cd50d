"""Where a result is to be written, and whether it may be."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from ...errors import InputError, needing
from ..overwriting import check_writable, file_identities, is_ours
from .layout import BAND_ENDINGS, CATALOG, CHECK_IMAGES, PREVIEW, SEGMENTATION, TABLE_ENDINGS
from .reader import Listing


@dataclass(frozen=True)
class Destination:
    """A folder and the files that are wanted in it. See `~astro_cgo.Result.write` for the fields.

    ``inputs`` are the files that the work reads, which are neither replaced nor removed.
    """

    directory: Path
    formats: tuple[str, ...]
    check_images: bool
    preview: bool
    overwrite: bool
    inputs: tuple[str | os.PathLike, ...]

    @classmethod
    def make(
        cls,
        directory: str | os.PathLike,
        *,
        formats: str | Iterable[str] = (),
        check_images: bool = False,
        preview: bool = True,
        overwrite: bool = False,
        inputs: Iterable[str | os.PathLike] = (),
    ) -> "Destination":
        """Check the arguments, so that a format that cannot be written fails before the work."""
        formats = (formats,) if isinstance(formats, str) else tuple(dict.fromkeys(formats))
        known = [*TABLE_ENDINGS, *BAND_ENDINGS]
        for form in formats:
            if form not in known:
                raise InputError(f"format {form!r} is unknown: choose from {', '.join(known)}")
        if "parquet" in formats:
            with needing("parquet", "the format 'parquet'"):
                import_module("pyarrow")
        return cls(Path(directory), formats, check_images, preview, overwrite, tuple(inputs))

    @property
    def table_files(self) -> dict[str, str]:
        """The name of each file that holds all bands, beside ``catalog.fits``, with its format."""
        forms = [form for form in self.formats if form in TABLE_ENDINGS and form != "fits"]
        return {f"catalog.{TABLE_ENDINGS[form]}": form for form in forms}

    @property
    def band_formats(self) -> list[str]:
        """The formats that have a file for each band, and need its pixels."""
        return [form for form in self.formats if form in BAND_ENDINGS]

    def require_no_pixels(self) -> None:
        """Raise if a format needs the bands' pixels."""
        if self.band_formats:
            form = self.band_formats[0]
            raise InputError(f"format {form!r} needs the bands' pixels, which a saved or tiled result lacks")

    def check(self, names: Iterable[str] | None = None) -> None:
        """Raise unless some files may be written. The default is those that are known before the bands are."""
        if names is None:
            names = [SEGMENTATION, CATALOG, *self.table_files]
            if self.preview:
                names.append(PREVIEW)
            if self.check_images:
                names += [f"{name}.fits" for name in CHECK_IMAGES]
        vouched = Listing.read(self.directory).unmarked
        check_writable(self.directory, names, self.overwrite, self.inputs, vouched=vouched)

    def stale_files(self, names: Iterable[str]) -> list[Path]:
        """Return the files of an earlier result that a new one, of these names, would leave out of date."""
        earlier = Listing.read(self.directory)
        left_over = [self.directory / name for name in earlier.present - set(names)]
        protected = file_identities(self.inputs)
        return [
            path
            for path in left_over
            if (path.name in earlier.unmarked or is_ours(path)) and not file_identities([path]) & protected
        ]
