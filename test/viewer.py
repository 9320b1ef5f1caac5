"""What the page reads and sends, without a browser."""

import base64
import gzip
import http.client
import json
import re
from pathlib import Path
from urllib.parse import urlsplit

from helpers import until


def replay_in(path):
    packed = re.search(r'id="recording"[^>]*>([^<]*)', Path(path).read_text(encoding="utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


class Viewer:
    """Of the simulator that printed this address."""

    def __init__(self, address):
        self.address = urlsplit(address)

    def request(self, path, body=None, query=None, **headers):
        connection = http.client.HTTPConnection(self.address.netloc, timeout=90)
        target = f"{path}?{self.address.query if query is None else query}"
        connection.request("GET" if body is None else "POST", target, body, headers)
        return connection.getresponse()

    def status(self, *words, **options):
        with self.request(*words, **options) as response:
            return response.status

    def send(self, kind, name="robot", x=0, y=0):
        body = json.dumps({"kind": kind, "name": name, "x": x, "y": y})
        assert self.status("/commands", body) == 202

    def first_message(self):
        """All that a page gets when it is opened."""

        def attempt():
            with self.request("/stream") as stream:
                return stream.status == 200 and json.loads(stream.readline())

        return until(attempt)  # as the page does

    def latest(self, track):
        """Its time and its value, or None."""
        return self.first_message()["tracks"].get(track, [None])[-1]

    def robot(self, name="robot"):
        """Empty before the first frame."""
        return (self.latest("poses") or [0, {"robots": {}}])[1]["robots"].get(name, {})
