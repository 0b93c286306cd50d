"""Write several files so that they appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import OutputError


@contextmanager
def writing_to(directory: Path) -> Iterator[None]:
    """Turn a failure to write, as on a full disk, into one clear error."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write to {directory}: {error.strerror or error}") from error


@contextmanager
def staged(directory: Path, first: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into ``directory`` if the block ends well.

    They move in order of name, after any that are named as ``first``.
    """
    with writing_to(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".astro-cgo-", dir=directory) as scratch:
            yield Path(scratch)
            for path in sorted(Path(scratch).iterdir(), key=lambda path: (path.name not in first, path.name)):
                path.replace(directory / path.name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the place of ``path``, or of what it links to, once it is on the disk."""
    path = path.resolve()
    with staged(path.parent) as scratch:
        yield scratch / path.name
        with (scratch / path.name).open("r+b") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, scratch / path.name)
