"""Puts the files of page/ together as one HTML document, which asks for nothing else."""

import base64
import gzip
import json
import string
from pathlib import Path

_FOLDER = Path(__file__).with_name("page")


def document(replay: str = "") -> str:
    """With a replay's JSON in it; or without, for a simulator to serve.

    Users' text is only inside that JSON, which is packed, so none of it is ever read as HTML.
    """
    modules = {
        path.name: data_url("text/javascript", path.read_bytes())
        for path in sorted(_FOLDER.glob("*.js"))
    }
    packed = gzip.compress(replay.encode(), compresslevel=6, mtime=0) if replay else b""
    return string.Template((_FOLDER / "index.html").read_text(encoding="utf-8")).substitute(
        style=(_FOLDER / "style.css").read_text(encoding="utf-8"),
        modules=json.dumps({"imports": modules}),
        film=base64.b64encode(packed).decode(),
    )


def data_url(media_type: str, content: bytes) -> str:
    """An address that holds the content itself."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
