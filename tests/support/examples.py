"""The examples in the docstrings of states, and the files of the tree that they name."""

import io
import tarfile

from localsalt.core.registry import functions_of, module_names
from localsalt.modules._manual import docstring_of


def _archive_with(path):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo(path))
    return buffer.getvalue()


EXAMPLES = {
    state.name: f"{example}\n"
    for module in module_names("states")
    for state in functions_of("states", module).values()
    if (example := docstring_of(state.run).example)
    and state.name in example.replace(":", "").split()
}
SOURCES = {
    "shop/init.sls": "/etc/shop-is-open: file.managed\n",
    "shop/shop.conf.jinja": "port = {{ port }}\n",
    "shop/shop.service": "[Service]\nExecStart=/bin/true\n",
    "shop/setup.sh": '#!/bin/sh\ntouch "$1"\n',
    "shop/site/index.html": "<h1>Shop</h1>\n",
    "shop/requirements.txt": "click\n",
    "shop/printer-1.4.tar.gz": _archive_with("printer-1.4/README"),
    "shop/signing-key.asc": "a test that applies the example puts a real key here\n",
}
