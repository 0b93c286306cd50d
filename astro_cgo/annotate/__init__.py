"""The annotator: a page in the browser on which an image's labels are corrected against a deeper one."""

from ..errors import needing

with needing("annotate", "the annotator"):
    from .panes import Pane
    from .server import serve
    from .store import Store

__all__ = ["Pane", "Store", "serve"]
