"""The rule for every output: it never replaces an input, and replaces only our own files, when asked to."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import OutputError

# Every file that we write holds one of these. A format with no record of ours carries `_signature.SIGNATURE`.
MARKS = re.compile(
    rb"""
      astro_cgo[ ":]{1,4}\d+\.\d+         # the signature, and the version in a table's record
    | CGO(FMT[ ][ ]|LABEL)=               # the format card of a FITS file
    | astro_cgo.{1,6}\{\s*"format"        # the record of COCO labels and of an ONNX model
    """,
    re.VERBOSE | re.DOTALL,
)
MARKED_BYTES = 2**20  # a mark lies this near to a file's start or end; the header of 100 bands' ECSV takes a third


def is_ours(path: Path) -> bool:
    """Return whether astro_cgo wrote a file."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            start = file.read(MARKED_BYTES)
            if MARKS.search(start):
                return True
            file.seek(max(path.stat().st_size - MARKED_BYTES, 0))
            return MARKS.search(file.read()) is not None
    except OSError:
        return False


def file_identities(paths: Iterable[str | os.PathLike]) -> set[tuple[int, int]]:
    """Return the device and inode of each file that exists, which no link or other spelling of its path changes."""
    found = (os.stat(path) for path in paths if os.path.exists(path))
    return {(status.st_dev, status.st_ino) for status in found}


def check_writable(
    directory: Path,
    names: Iterable[str],
    overwrite: bool,
    inputs: Iterable[str | os.PathLike] = (),
    *,
    vouched: Iterable[str] = (),
) -> None:
    """Raise unless some files may be written into a folder. Nothing is made.

    Parameters
    ----------
    directory : Path
    names : iterable of str
    overwrite : bool
        Whether files that we wrote may be replaced.
    inputs : iterable of path-like
        The files that the work reads.
    vouched : iterable of str
        The names of files that are known to be ours, though they have no mark.
    """
    _check_folder(directory)
    existing = [directory / name for name in names if os.path.lexists(directory / name)]
    if not existing:
        return
    protected = file_identities(inputs)
    for path in existing:
        if file_identities([path]) & protected:
            raise OutputError(f"{path} is an input, which not even --overwrite replaces: choose another output with -o")
    for path in existing:
        if path.is_dir():
            raise OutputError(f"cannot write {path}: it is a folder")
        if path.name not in vouched and not is_ours(path):
            raise OutputError(
                f"{path} exists already and was not written by astro_cgo, so not even --overwrite replaces it: "
                "move it, or choose another output with -o"
            )
    if not overwrite:
        raise OutputError(f"{existing[0]} exists already: use --overwrite (overwrite=True) to replace it")


def _check_folder(directory: Path) -> None:
    """Raise unless a folder can be written to, or made."""
    nearest = next(path for path in (directory, *directory.absolute().parents) if os.path.lexists(path))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return
    reason = "it is not writable" if nearest.is_dir() else "it is not a folder"
    culprit = "" if nearest == directory else f" ({nearest})"
    raise OutputError(f"cannot write to {directory}: {reason}{culprit}")
