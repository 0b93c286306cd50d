"""The labels being edited. A change is on the disk before it is confirmed, and never undoes another tab's unseen."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError, OutputError
from ..labels import Item, Labels, write_labels
from ..labels.model import is_key

FIELDS = ("shape", "kind", "note")  # that tabs may change independently


class Change(NamedTuple):
    """An item as a tab last saw it, and as it wants it. None stands for no item."""

    key: int
    before: Item | None
    after: Item | None

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Change":
        if not is_key(value["id"]):
            raise InputError("an id must be a positive whole number")
        before, after = (None if value[name] is None else Item.from_json(value[name]) for name in ("before", "after"))
        return cls(value["id"], before, after)


class Conflict(Exception):
    """What a change would replace is not what its tab saw."""


def merge(current: Item | None, change: Change) -> Item | None:
    """Return the item after a change, keeping what others have changed in it. Repeating a change does nothing."""
    before, after = change.before, change.after
    if current in (before, after):
        return after
    if current is None or before is None or after is None:  # one tab added or deleted what another changed
        raise Conflict
    changed = {name: getattr(after, name) for name in FIELDS if getattr(before, name) != getattr(after, name)}
    for name, value in changed.items():
        if getattr(current, name) not in (getattr(before, name), value):
            raise Conflict
    return replace(current, **changed, origin="added" if current.origin == "added" else "edited")


class Store:
    """Holds the labels of a file. ``revision`` counts the saves, so that a tab can ask what is new."""

    def __init__(self, labels: Labels, path: Path) -> None:
        self.path = path
        self.revision = 1
        self._revision_of = dict.fromkeys(labels.items, self.revision)  # the last that changed each item
        self._save(labels)

    def _file_state(self) -> tuple[int, int] | None:
        """Return the file's time and size, by which another program's write is noticed."""
        if not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size

    def _save(self, labels: Labels) -> None:
        write_labels(labels, self.path, overwrite=True)
        self.labels = labels
        self._saved_state = self._file_state()

    def apply(self, changes: list[Change]) -> None:
        """Make and save all the changes, or none."""
        if self._file_state() not in (self._saved_state, None):
            raise OutputError(f"another program has changed {self.path.name}: start the annotator again")
        items = dict(self.labels.items)
        for change in changes:
            item = merge(items.get(change.key), change)
            if item is None:
                items.pop(change.key, None)
            else:
                items[change.key] = item
        self._save(replace(self.labels, items=items))
        self.revision += 1
        self._revision_of |= {change.key: self.revision for change in changes}

    def changes_since(self, revision: int, also: tuple[int, ...] = ()) -> dict[str, Any]:
        """Return the items that have changed after a revision, and some others; None for those that are gone."""
        keys = []
        if revision < self.revision:  # tabs ask every second, and mostly nothing is new
            keys = [key for key, changed in self._revision_of.items() if changed > revision]
        items = ((key, self.labels.items.get(key)) for key in (*keys, *also))
        return {"revision": self.revision, "items": [(key, item and item.as_json()) for key, item in items]}
