"""Shows what a template would get from a map file, for trying formulas out."""

from __future__ import annotations

import json
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.render.pipeline import render_template
from localsalt.render.variables import sls_variables


@function(pure=True)
def load_map(ctx: Context, path: str, value: str) -> Any:
    """The variable `value` of a file such as `nginx/map.jinja`."""
    if not value.isidentifier():
        raise UsageError(f"{value!r} is not the name of a variable")
    return _imported(ctx, f"from path import {value} as loaded with context", path)


@function(pure=True)
def import_yaml(ctx: Context, path: str) -> Any:
    """The data of a YAML file in the state tree, after Jinja."""
    return _imported(ctx, "import_yaml path as loaded", path)


@function(pure=True)
def import_json(ctx: Context, path: str) -> Any:
    """The data of a JSON file in the state tree, after Jinja."""
    return _imported(ctx, "import_json path as loaded", path)


def _imported(ctx: Context, tag: str, path: str) -> Any:
    text = f"{{% {tag.replace('path', json.dumps(path), 1)} %}}{{{{ loaded | tojson }}}}"
    # An import `with context` sees these in place of its own, as it would an SLS's beside it.
    beside = sls_variables(path.rpartition(".")[0].replace("/", "."), path, path)
    if "/" in beside["tpldir"]:
        # As in Salt, so that `tpldir.split("/")[0]` still leads to the map's own folder.
        beside["tpldir"] = "."
    return json.loads(render_template(ctx, text, origin=f"import of {path}", context=beside))
