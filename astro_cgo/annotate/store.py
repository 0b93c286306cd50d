"""The labels being edited. A change is on the disk before it is confirmed, and never undoes another tab's unseen."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from ..errors import InputError, OutputError
from ..io.overwriting import check_writable
from ..io.staging import writing_to
from ..labels import Item, Labels, write_labels

FIELDS = ("shape", "kind", "note")  # that tabs may change independently


class Change(NamedTuple):
    """An item as a tab last saw it, and as it wants it. None stands for no item."""

    key: int
    before: Item | None
    after: Item | None

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Change":
        if type(value["id"]) is not int or not 0 < value["id"] < 2**53:
            raise InputError("an id must be a positive whole number")
        before, after = (None if value[name] is None else Item.from_json(value[name]) for name in ("before", "after"))
        return cls(value["id"], before, after)


class Conflict(Exception):
    """What a change would replace is not what its tab saw."""


def merge(current: Item | None, change: Change) -> Item | None:
    """Return the item after a change, keeping what others have changed in it. Repeating a change does nothing."""
    _, before, after = change
    if current in (before, after):
        return after
    if current is None or before is None or after is None:
        raise Conflict
    changed = {name: getattr(after, name) for name in FIELDS if getattr(before, name) != getattr(after, name)}
    if any(getattr(current, name) not in (getattr(before, name), value) for name, value in changed.items()):
        raise Conflict
    return replace(current, **changed, origin="added" if current.origin == "added" else "edited")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other annotators from a file. The system frees the lock if the process is killed."""
    check_writable(path.parent, [path.name], True)
    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"), blocking=False)
    with writing_to(path.parent):
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(f"{path} is open in another annotator: use that one's page, or stop it") from None
    try:
        yield
    finally:
        lock.release()


class Store:
    """Holds the labels of a file. ``revision`` counts the saves, so that a tab can ask what is new."""

    def __init__(self, labels: Labels, path: Path) -> None:
        self.path, self.revision = path, 1
        self._changed_at = dict.fromkeys(labels.items, 1)
        self._save(labels)

    def _stamp(self) -> tuple[int, int] | None:
        return (self.path.stat().st_mtime_ns, self.path.stat().st_size) if self.path.exists() else None

    def _save(self, labels: Labels) -> None:
        write_labels(labels, self.path, overwrite=True)
        self.labels, self._written = labels, self._stamp()

    def apply(self, changes: list[Change]) -> None:
        """Make and save all the changes, or none."""
        if self._stamp() not in (self._written, None):
            raise OutputError(f"another program has changed {self.path.name}: start the annotator again")
        items = dict(self.labels.items)
        for change in changes:
            if (item := merge(items.get(change.key), change)) is None:
                items.pop(change.key, None)
            else:
                items[change.key] = item
        self._save(replace(self.labels, items=items))
        self.revision += 1
        self._changed_at |= {change.key: self.revision for change in changes}

    def news(self, since: int, also: tuple[int, ...] = ()) -> dict[str, Any]:
        """Return the items that have changed after a revision, and some others; None for those that are gone."""
        keys = [key for key, revision in self._changed_at.items() if revision > since] if since < self.revision else []
        items = ((key, self.labels.items.get(key)) for key in (*keys, *also))
        return {"revision": self.revision, "items": [(key, item and item.as_json()) for key, item in items]}
