"""file.serialize."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list, merge
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, named_file
from localsalt.core.tuples import NamedTuple
from localsalt.modules.file import diffs
from localsalt.modules.file.arguments import Owner, absolute
from localsalt.states.file.common import pillar_value, target_path
from localsalt.states.file.writing import Encoding, Wanted, Writing, plan_file

_ABSENT = "<_null_>"


class Serializing(NamedTuple):
    """How data becomes text.

    Arguments:
        serializer: `yaml` (the default), `json`, `toml`, `configparser`, `python` or `msgpack`.
        formatter: An older name for `serializer`.
        serializer_opts: A list of `key: value` options for the library that writes the format.
        deserializer_opts: Such options for reading the file, with `merge_if_exists`.
        merge_if_exists: Merge the data over what the file holds. The file keeps its comments.
    """

    serializer: str | None = None
    formatter: str | None = None
    serializer_opts: Any = None
    deserializer_opts: Any = None
    merge_if_exists: bool = False


class _Document(NamedTuple):
    """Data, and how it is written to a file."""

    path: str
    data: Any
    form: str
    options: Any
    encoding: Encoding

    def dumped(self) -> str | bytes:
        from localsalt.modules.file import formats

        options = library_options(self.options)
        return formats.dump(self.form, self.data, bool(self.encoding.encoding), options)

    def encoded(self, dumped: str | bytes) -> bytes:
        return dumped if isinstance(dumped, bytes) else self.encoding.encode(f"{dumped}\n")

    @property
    def content(self) -> bytes:
        return self.encoded(self.dumped())


def _document(
    ctx: Context,
    name: str,
    dataset: Any,
    dataset_pillar: str | None,
    serializing: Serializing,
    encoding: Encoding,
) -> _Document:
    """What is to be written, before any merge with what the file holds."""
    if serializing.serializer and serializing.formatter:
        raise UsageError("give only one of serializer and formatter")
    form = (serializing.serializer or serializing.formatter or "yaml").lower()
    data = dataset_of(ctx, dataset, dataset_pillar)
    return _Document(target_path(name), data, form, serializing.serializer_opts, encoding)


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS, content=_document)
def serialize(
    ctx: Context,
    name: str,
    dataset: Any = None,
    dataset_pillar: str | None = None,
    *,
    mode: Any = None,
    create: bool = True,
    owner: Owner,
    serializing: Serializing,
    encoding: Encoding,
    writing: Writing,
) -> Outcome:
    """Write data to a file, as YAML, JSON or another format.

    Arguments:
        dataset: The data.
        dataset_pillar: The pillar key that holds the data, in place of `dataset`.
        mode: The mode of the file.

    Example:
        /etc/shop/tills.json:
          file.serialize:
            - serializer: json
            - dataset:
                tills: [front, back]
            - makedirs: true
    """
    from localsalt.modules.file import formats

    path = absolute(name)
    if not create and not os.path.isfile(path):
        return Converged(f"File {path} does not exist, and create is off")
    document = _document(ctx, path, dataset, dataset_pillar, serializing, encoding)
    form, data = document.form, document.data
    wanted = Wanted(path, None, owner.with_mode(mode), writing)
    old, reading = None, {}
    if merging := serializing.merge_if_exists and os.path.isfile(path):
        reading = library_options(serializing.deserializer_opts)
        old = formats.load(form, path, encoding.encoding, reading)
    elif serializing.deserializer_opts and not serializing.merge_if_exists:
        ctx.warn(f"{path}: deserializer_opts has no effect without merge_if_exists")
    if old is not None and (data := merge(old, data)) == old:
        return plan_file(ctx, wanted)
    dumped = document._replace(data=data).dumped()
    content = document.encoded(dumped)
    if merging and isinstance(dumped, str):
        # Decoded again, as `encoding_errors` may have replaced some characters.
        text = content.decode(encoding.encoding or "utf-8")
        content = formats.like_file(form, path, text, encoding.encoding, reading)
    secret = ctx.secrets.found_in(dumped) or ctx.secrets.found_in(str([old, data]))
    outcome = plan_file(ctx, wanted._replace(content=content, secret=secret))
    if old is None or not isinstance(outcome, Pending):
        return outcome
    shown = outcome.changes.get("diff") not in (diffs.HIDDEN, diffs.WITHHELD)
    return _with_diff(outcome, _data_diff(old, data)) if shown else outcome


def dataset_of(ctx: Context, dataset: Any, key: str | None) -> Any:
    if dataset and key:
        raise UsageError("give only one of dataset and dataset_pillar")
    if key:
        dataset = pillar_value(ctx, key)
    if dataset is None:
        raise UsageError("give dataset or dataset_pillar")
    return dataset


def library_options(given: Any) -> dict[str, Any]:
    items = as_list(given)
    if not all(isinstance(item, Mapping) for item in items):
        raise UsageError(f"options must be a list of `key: value`, not {given!r}")
    return {key: value for item in items for key, value in item.items()}


def _data_diff(old: Mapping[Any, Any], new: Mapping[Any, Any]) -> dict[Any, Any]:
    diff = {}
    for key, value in new.items():
        before = old.get(key, _ABSENT)
        if before != value:
            nested = isinstance(before, dict) and isinstance(value, dict)
            diff[key] = _data_diff(before, value) if nested else {"new": value, "old": before}
    return diff


def _with_diff(pending: Pending, diff: dict[Any, Any]) -> Pending:
    def apply() -> Applied:
        applied = pending.apply()
        return applied | {"diff": diff} if isinstance(applied, dict) else applied

    return pending._replace(changes=pending.changes | {"diff": diff}, apply=apply)
