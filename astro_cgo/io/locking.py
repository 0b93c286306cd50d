"""Keep two long runs from one output file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import OutputError
from .staging import writing_to


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """Hold the lock of a file, or raise with the message ``refusal`` if another run does.

    The lock is an empty hidden file beside it, which is removed afterwards. The system frees it if
    the process is killed.
    """
    target = path.resolve()
    lock_file = target.with_name(f".{target.name}.lock")
    lock = FileLock(lock_file, blocking=False)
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
