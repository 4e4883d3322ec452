"""Arguments: a library, a key, then pairs of a URL and a file to post. Prints each reply."""

import sys
from importlib import import_module
from pathlib import Path

library, key, *pairs = sys.argv[1:]
session, field = {"requests": ("Session", "data"), "httpx": ("Client", "content")}[library]
with getattr(import_module(library), session)() as client:
    for url, path in zip(pairs[::2], pairs[1::2], strict=True):
        body = {field: Path(path).read_bytes()}
        print(client.post(url, headers={"Authorization": f"Bearer {key}"}, **body).text)
