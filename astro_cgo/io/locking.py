"""Keep two runs from one output file or folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import OutputError
from .staging import writing_to

WORK = ".astro-cgo-work"  # inside a result's folder: its lock, and the finished tiles of a mosaic


@contextmanager
def locked(path: Path, refusal: str, wait: float = 0) -> Iterator[None]:
    """Hold the lock of a file, or raise with the message ``refusal`` if another run does for ``wait`` seconds.

    The lock is an empty hidden file beside it, which is removed afterwards. The system frees it if
    the process is killed.
    """
    target = path.resolve()
    lock_file = target.with_name(f".{target.name}.lock")
    lock = FileLock(lock_file, timeout=wait)
    with writing_to(path.parent):
        with suppress(FileNotFoundError):
            if lock_file.is_symlink() or lock_file.is_dir() or lock_file.stat().st_size:
                raise OutputError(f"{lock_file} was not written by astro_cgo, which needs that name: move it")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(refusal) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove a file that is open
            lock_file.unlink()
        lock.release()


@contextmanager
def claimed(directory: Path, wait: float = 0) -> Iterator[Path]:
    """Make a folder if need be, keep other runs out of it, and yield a working folder inside it.

    Folders that were made here, and are left empty, are removed.
    """
    work = directory / WORK
    made = [work] if directory.exists() else [work, directory]
    with writing_to(directory):
        work.mkdir(parents=True, exist_ok=True)
    try:
        with locked(
            work / "run", f"another run is writing to {directory}: wait for it, or choose another folder", wait
        ):
            yield work
    finally:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()
