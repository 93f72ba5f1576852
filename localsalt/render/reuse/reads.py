"""What a rendering can read, as questions that a later run asks again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from localsalt.core.context import Context, Lazy
from localsalt.core.registry import Function
from localsalt.fileserver.snapshot import SourceFile
from localsalt.render.reuse.store import packed, unpacked

# A kind and a name: ("pillar", key), ("grain", key), ("function", name), ("module", name), or
# ("file", (path, saltenv)).
Question = tuple[str, Any]

LARGEST_FILE = 1 << 20  # bytes; a rendering that involves a larger one is not reused
_FILES = "the identities of the tree's files"


class NotReusable(BaseException):
    """A rendering needs something that a later run could not check.

    It is not an `Exception`, so that no code on its way out goes on with a default instead.
    """


def give_up(*arguments: Any, **options: Any) -> NoReturn:
    """Stands for whatever a reusable rendering must not do."""
    raise NotReusable


def setting_of(ctx: Context) -> Any:
    """What any rendering may read without being seen to: the config, and the kind of run."""
    config = ctx.config
    return config.given, config.folder, config.id, ctx.saltenv, ctx.test, ctx.sls is None


def answers(ctx: Context, questions: Iterable[Question]) -> dict[Question, bytes]:
    """Today's answers to these questions."""
    return {question: answer(ctx, *question) for question in questions}


def answer(ctx: Context, kind: str, name: Any) -> bytes:
    """Bytes that are the same in two runs only if the thing that is asked for is."""
    if kind == "file":
        known: dict[Any, bytes] = ctx.fact(_FILES, dict)  # many files import one map
        if (ctx.files, name) not in known:
            known[ctx.files, name] = identity_of(ctx.files.find(*name))
        return known[ctx.files, name]
    if kind == "function":
        return b"pure" if is_pure(ctx.catalog.find(ctx, "modules", name)) else b""
    if kind == "module":
        return b"there" if ctx.catalog.functions_of(ctx, "modules", name) else b""
    return value_in(ctx.pillar if kind == "pillar" else ctx.grains, name)


def as_it_was(ctx: Context, read: Mapping[Question, bytes]) -> Context:
    """A context whose pillar and grains are these answers, whatever states have done since."""

    def values(wanted: str) -> dict[str, Any]:
        return {key: unpacked(it) for (kind, key), it in read.items() if kind == wanted and it}

    return ctx._replace(
        lazy_pillar=Lazy(lambda: values("pillar")), lazy_grains=Lazy(lambda: values("grain"))
    )


def value_in(data: Mapping[Any, Any], key: Any) -> bytes:
    return packed(data[key]) if key in data else b""


def blob_id(file: SourceFile) -> str | None:
    """The id of a file that is in Git. Any other can change at any moment."""
    return getattr(file, "oid", None)


def is_too_large(file: SourceFile) -> bool:
    """Whether a file could be known again only by more content than is worth reading."""
    return not blob_id(file) and file.size > LARGEST_FILE


def identity_of(file: SourceFile | None) -> bytes:
    """A file's mode, with the id of its Git blob or else its whole content."""
    if file is None:
        return b""
    if oid := blob_id(file):
        return f"{file.mode} blob {oid}".encode()
    if is_too_large(file):
        raise NotReusable
    return b"%d file %b" % (file.mode, file.read())


def forget_files(ctx: Context) -> None:
    """Have the tree's files read again, as they are after any change to the host."""
    ctx.run.facts.pop(_FILES, None)


def is_pure(function: Function | None) -> bool:
    """Whether a function only reads its context. `log.debug` does, while nobody hears it."""
    if function is None:
        return False
    is_unheard = function.name == "log.debug" and function.run.__module__ == "localsalt.modules.log"
    return function.traits.pure is True or is_unheard
