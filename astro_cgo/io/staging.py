"""Write several files so that they appear whole or not at all, and keep two runs out of one folder."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import OutputError

WORK = ".astro-cgo-work"  # inside an output folder: the lock, and the finished tiles of a mosaic
LOCK = "lock"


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
def claimed(directory: Path, wait: float = 0) -> Iterator[Path]:
    """Make a folder if need be, keep other runs out of it, and yield a working folder inside it.

    Another run is waited for, for ``wait`` seconds, and then this one is refused. The system frees
    the lock if the process is killed. Folders that were made here, and are left empty, are removed.
    """
    work = directory / WORK
    made = [work] if directory.exists() else [work, directory]
    lock = FileLock(work / LOCK, timeout=wait)
    with writing_to(directory):
        work.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(f"another run is writing to {directory}: wait for it, or choose another folder") from None
    try:
        yield work
    finally:
        with suppress(OSError):  # Windows cannot remove a file that is open
            (work / LOCK).unlink()
        lock.release()
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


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
