"""Renders a file so that it has no effect, and so that all which it reads is known.

The rendering gets a context of stand-ins. They serve single keys of the pillar and the grains,
files of the tree, and pure functions and filters, and note what was asked for. Anything else, even
a warning, ends the attempt with `NotReusable` before it has happened. So nothing has to be listed
as unsafe.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar, cast

from localsalt.core import data
from localsalt.core.context import Cache, Context, Key, Lazy, Modes
from localsalt.core.redact import Secrets
from localsalt.core.registry import Catalog, Function, Kind
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.snapshot import SourceFile
from localsalt.render.caches import BY_CONTENT
from localsalt.render.filters import is_pure_filter
from localsalt.render.reuse import reads
from localsalt.render.reuse.blanking import blanked, plain_text_of
from localsalt.render.reuse.reads import NotReusable, Question, give_up
from localsalt.render.reuse.store import packed

T = TypeVar("T")
_OUR_OWN_KEYS = "master os_family"  # which functions ask for, though no template names them


class Isolation:
    """One attempt to render a file. `read` gathers its questions, each with its answer.

    With `blanks`, it gets a mask in place of each value that may be a secret.
    """

    def __init__(self, ctx: Context, blanks: bool = False) -> None:
        self.read: dict[Question, bytes] = {}
        self._real = ctx
        self._blanks = blanks
        self._copies: dict[Question, Any] = {}  # of the values that were handed out
        self._files: dict[str, SourceFile] = {}

    def run(self, render: Callable[[Context], T]) -> T:
        ctx = self._context()
        result = render(ctx)
        if self._blanks:
            return result
        # Templates can change what they are given, and later ones expect to see that.
        if any(packed(value) != self.read[asked] for asked, value in self._copies.items()):
            raise NotReusable
        if ctx.config.given != self._real.config.given:
            raise NotReusable
        return result

    @property
    def has_read_secrets(self) -> bool:
        copies = self._copies.items()
        return any(blanked(self._real, *asked, value) != value for asked, value in copies)

    def may_store_questions(self, own_text: Callable[[], str]) -> bool:
        """Whether no name that was asked for can have been made from a secret.

        A file or a grain that exists has a name of its own. Each word of any other name must stand
        in open text, such as `own_text`, which gives the rendered file's path and source.
        """
        if self._real.secrets.found_in(repr(list(self.read))):
            return False
        names = [
            name
            for (kind, name), answer in self.read.items()
            if kind == "pillar" or (kind in ("file", "grain") and not answer)
        ]
        words = set(re.findall(r"[^\W_]+", " ".join(map(str, names))))
        texts = self._open_texts(own_text)
        while words and (text := next(texts, None)) is not None:
            words = {word for word in words if word not in text}
        return not words

    def _open_texts(self, own_text: Callable[[], str]) -> Iterator[str]:
        real = self._real
        yield own_text()
        for path, file in self._files.items():
            yield f"{path} {file.read().decode(errors='replace')}"
        grains = [value for (kind, _), value in self._copies.items() if kind == "grain"]
        yield f"{_OUR_OWN_KEYS} {real.saltenv} {real.config.id} {real.config.given} {grains}"
        yield plain_text_of(real).text

    def _context(self) -> Context:
        real = self._real
        files = _Only(find=self._find)
        sources = Lazy(lambda: _Only(states=files))
        sources.get()
        return real._replace(
            config=real.config.detached(),
            secrets=_KnownSecrets(real.secrets),
            catalog=_PureCatalog(self._note, real),
            run=cast(Any, _Only(cache=_CacheByContent(real.run.cache), modes=Modes())),
            lazy_grains=Lazy(lambda: cast(Any, _Keys("grain", self._value))),
            lazy_pillar=Lazy(lambda: cast(Any, _Keys("pillar", self._value))),
            lazy_sources=cast(Any, sources),
            lazy_files=Lazy(lambda: cast(Any, files)),
        )

    def _note(self, kind: str, name: Any) -> bytes:
        if (kind, name) not in self.read:
            self.read[kind, name] = reads.answer(self._real, kind, name)
        return self.read[kind, name]

    def _value(self, kind: str, key: Any) -> Any:
        """A copy of one value of the pillar or the grains, or `MISSING`."""
        if type(key) is not str:
            raise NotReusable
        if not self._note(kind, key):
            return data.MISSING
        if (kind, key) not in self._copies:
            value = (self._real.pillar if kind == "pillar" else self._real.grains)[key]
            copy = _copy_of(value)
            self._copies[kind, key] = blanked(self._real, kind, key, copy) if self._blanks else copy
        return self._copies[kind, key]

    def _find(self, path: str, saltenv: str) -> SourceFile | None:
        file = self._real.files.find(path, saltenv)
        if file is not None and reads.is_too_large(file):
            raise NotReusable
        if file is not None and not reads.blob_id(file):
            file = _FileAsRead(file.origin, file.mode, file.read())
        identity = reads.identity_of(file)
        if self.read.setdefault(("file", (str(path), str(saltenv))), identity) != identity:
            raise NotReusable
        if file is not None:
            self._files[path] = file
        return file


def _copy_of(value: Any) -> Any:
    """A copy that shares nothing which could be changed."""
    if not all(isinstance(leaf, str | bytes | int | float | None) for leaf in data.leaves(value)):
        raise NotReusable
    return data.clone(value)


class _CacheByContent(Cache):
    """The run's cache, for what does not depend on the files that were rendered before."""

    def __init__(self, real: Cache) -> None:
        self._real = real

    def get(self, key: Key[T], *of: Hashable) -> T | None:
        return self._real.get(key, *of) if key in BY_CONTENT else give_up()

    def once(self, key: Key[T], make: Callable[[], T], *of: Hashable) -> T:
        return self._real.once(key, make, *of) if key in BY_CONTENT else give_up()

    put = drop = share = give_up


class _Only:
    """An object with just these attributes."""

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    __getattr__ = __setattr__ = __iter__ = __contains__ = give_up


class _FileAsRead(NamedTuple):
    origin: str
    mode: int
    content: bytes

    @property
    def size(self) -> int:
        return len(self.content)

    def read(self) -> bytes:
        return self.content

    def chunks(self) -> Iterator[bytes]:
        yield self.content


class _Keys(Mapping[str, Any]):
    """The pillar or the grains, to be read one key at a time."""

    def __init__(self, kind: str, value_of: Callable[[str, Any], Any]) -> None:
        self._kind = kind
        self._value_of = value_of

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The real pillar is a `dict`, and some functions quietly pass over what is not one."""
        return dict if self._kind == "pillar" else _Keys

    def __getitem__(self, key: str) -> Any:
        value = self._value_of(self._kind, key)
        if value is data.MISSING:
            raise KeyError(key)
        return value

    def __getattr__(self, name: str) -> Any:
        """Jinja tries `pillar.name` as an attribute first, and as a key if there is none."""
        from localsalt.host.grains import Grains

        if hasattr(dict, name) or hasattr(Grains, name):
            raise NotReusable
        raise AttributeError(name)

    __iter__ = __len__ = __repr__ = __setitem__ = __delitem__ = __reduce_ex__ = give_up


class _KnownSecrets(Secrets):
    """The run's secrets, to which none can be added."""

    def __init__(self, real: Secrets) -> None:
        real.found_in("")  # has it build its index once, and not in each copy
        vars(self).update(vars(real))

    add = add_value = mask_whole = add_private_key = give_up


class _PureCatalog(Catalog):
    """Offers the pure functions and filters."""

    def __init__(self, note: Callable[[str, Any], bytes], real: Context) -> None:
        self._note = note
        self._real = real

    def find(self, ctx: Context, kind: Kind, name: str) -> Function | None:
        if kind != "modules" or not self._note("function", name):
            raise NotReusable
        return self._real.catalog.find(self._real, kind, name)

    def functions_of(self, ctx: Context, kind: Kind, module: str) -> Mapping[str, Function]:
        """Only says that there is such a module, for `salt.pillar.get`."""
        if kind != "modules" or not self._note("module", module):
            raise NotReusable
        return cast(Mapping[str, Function], _Only())

    def filters(self, usual: dict[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
        return _PureFilters(usual)

    module_names = plugin = renderer = run_python = withholds = explain_missing = give_up


class _PureFilters(dict[str, Callable[..., Any]]):
    def __init__(self, usual: dict[str, Callable[..., Any]]) -> None:
        self._usual = usual

    def __missing__(self, name: str) -> Callable[..., Any]:
        if not is_pure_filter(name):
            raise NotReusable
        return self._usual[name]

    def __contains__(self, name: object) -> bool:
        return name in self._usual

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._usual else default
