"""A review's stand-ins for the filters that are not pure."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from localsalt.core.registry import functions_of
from localsalt.core.traits import Stub
from localsalt.render.filters import hashes, strings
from localsalt.render.filters import is_pure_filter as is_pure_filter  # a released name
from localsalt.tools.review.stub_answers import chosen

_STUBS = {
    **dict.fromkeys(("is_empty", "is_text_file", "is_bin_file"), Stub(False, True)),
    **dict.fromkeys(("random_hash", "rand_str", "random_str"), Stub("x" * 32, "y" * 32)),
    "get_uid": Stub(0, 1),
    "list_files": Stub([], []),
    "gen_mac": Stub("00:00:00:00:00:00", "00:00:00:00:00:01"),
}
_LIKE_FUNCTIONS = {"which": ("cmd", "which"), "http_query": ("http", "query")}
_RELATIVE_DATE = re.compile(
    r"(?i)\s*(now|today|yesterday|tomorrow|.*(second|minute|hour|day|week).*|)\s*"
)


def filter_for(name: str, ask: Callable[[], None], opposite: bool) -> Callable[..., Any]:
    """Stands in for the filter `name`, calling `ask` whenever it makes an answer up."""

    def fixed(*args: Any, **options: Any) -> Any:
        ask()
        return chosen(_stub_of(name), opposite)

    def first(context: Any, items: Any) -> Any:
        ask()
        return next(iter(items), None)

    def sample(value: Any, size: int | None = None, seed: Any = None) -> Any:
        if seed is None:
            ask()
        return hashes.random_sample(value, len(value) if size is None else size, seed or 0)

    def shuffle(value: Any, seed: Any = None) -> Any:
        return sample(value, None, seed)

    def date(date: Any = None, format: str = "%Y-%m-%d") -> str:
        if date is None or (isinstance(date, str) and _RELATIVE_DATE.fullmatch(date)):
            ask()
            date = "2000-01-01"
        return strings.strftime(date, format)

    special: dict[str, Callable[..., Any]] = {
        "random": first,
        "strftime": date,
        "date_format": date,
    }
    special |= {"random_sample": sample, "random_shuffle": shuffle}
    return special.get(name, fixed)


def _stub_of(name: str) -> Stub:
    if name in _LIKE_FUNCTIONS:
        module, short = _LIKE_FUNCTIONS[name]
        stub = functions_of("modules", module)[short].traits.stub
        assert isinstance(stub, Stub)
        return stub
    return _STUBS.get(name, Stub("", "1"))
