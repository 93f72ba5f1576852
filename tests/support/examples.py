"""The examples in the docstrings of states, and the files of the tree that they name."""

from localsalt.core.registry import functions_of, module_names
from localsalt.modules._manual import docstring_of

EXAMPLES = {
    state.name: f"{example}\n"
    for module in module_names("states")
    for state in functions_of("states", module).values()
    if (example := docstring_of(state.run).example) and f" {state.name}" in example
}
SOURCES = {
    "shop/init.sls": "/etc/shop-is-open: file.managed\n",
    "shop/shop.conf.jinja": "port = {{ port }}\n",
    "shop/shop.service": "[Service]\nExecStart=/bin/true\n",
    "shop/setup.sh": '#!/bin/sh\ntouch "$1"\n',
    "shop/site/index.html": "<h1>Shop</h1>\n",
    "shop/requirements.txt": "requests\n",
}
