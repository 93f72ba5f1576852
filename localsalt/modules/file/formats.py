"""The formats of file.serialize."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from localsalt.core.errors import HostError, LocalsaltError, UsageError, suggestion

_FORMATS = ("yaml", "json", "toml", "configparser", "python", "msgpack")


def _check(form: str) -> None:
    if form not in _FORMATS:
        hint = suggestion(form, _FORMATS) or f": use {', '.join(_FORMATS)}"
        raise UsageError(f"there is no serializer {form!r}{hint}")


def dump(form: str, data: Any, unicode: bool, options: dict[str, Any]) -> str | bytes:
    """Unless `unicode` is set, YAML escapes whatever is not ASCII."""
    _check(form)
    try:
        return _dump(form, data, unicode, options)
    except (TypeError, ValueError, AttributeError) as error:
        raise UsageError(f"the data cannot be written as {form}: {error}") from None


def _dump(form: str, data: Any, unicode: bool, options: dict[str, Any]) -> str | bytes:
    from localsalt.render.serialize import to_json, to_yaml

    if form == "yaml":
        text = to_yaml(data, **{"default_flow_style": False, "allow_unicode": unicode, **options})
        return text.removesuffix("\n").removesuffix("\n...")
    if form == "json":
        usual = {"indent": 2, "separators": (",", ": "), "sort_keys": True}
        return to_json(data, **{**usual, **options})
    if form == "toml":
        if options:
            raise TypeError("it has no options")
        return "".join(_toml_table(data, ())).lstrip("\n")
    if form == "python":
        import pprint

        return pprint.pformat(data, **options)
    if form == "msgpack":
        import msgpack

        return bytes(msgpack.packb(data, **options))
    return _ini(data, options)


def _ini(data: Any, options: dict[str, Any]) -> str:
    import configparser
    import io

    parser = configparser.ConfigParser(**options)
    parser.read_dict(data)
    parser.write(text := io.StringIO())
    return text.getvalue()


def _toml_table(table: Mapping[Any, Any], above: tuple[str, ...]) -> Iterator[str]:
    nested = {key: value for key, value in table.items() if _holds_tables(value)}
    for key, value in table.items():
        if key not in nested and value is not None:
            yield f"{_toml_key(key)} = {_toml_value(value)}\n"
    for key, value in nested.items():
        path = (*above, _toml_key(key))
        if isinstance(value, list):
            for item in value:
                yield f"\n[[{'.'.join(path)}]]\n"
                yield from _toml_table(item, path)
        else:
            if not value or not all(map(_holds_tables, value.values())):
                yield f"\n[{'.'.join(path)}]\n"
            yield from _toml_table(value, path)


def _holds_tables(value: Any) -> bool:
    items = value if isinstance(value, list) and value else [value]
    return all(isinstance(item, Mapping) for item in items)


def _toml_key(key: Any) -> str:
    return str(key) if re.fullmatch(r"[A-Za-z0-9_-]+", str(key)) else _toml_value(str(key))


def _toml_value(value: Any) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, list):
        return f"[{''.join(f' {_toml_value(item)},' for item in value)}]"
    if isinstance(value, Mapping):
        pairs = (f"{_toml_key(key)} = {_toml_value(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if hasattr(value, "isoformat"):
        return str(value.isoformat())
    raise TypeError(f"it has no way to write {value!r}")


def load(form: str, path: str, encoding: str | None, options: dict[str, Any]) -> Any:
    """None for a file with nothing in it."""
    _check(form)
    if options and form not in ("json", "configparser", "msgpack"):
        raise UsageError(f"the {form} serializer takes no deserializer_opts")
    with open(path, "rb") as stream:
        content = stream.read()
    try:
        return _load(form, content, path, encoding, options) if content.strip() else None
    except LocalsaltError:
        raise
    except Exception as error:  # each library has exceptions of its own
        raise HostError(f"{path} cannot be read as {form}: {error}") from None


def like_file(
    form: str, path: str, dumped: str, encoding: str | None, options: dict[str, Any]
) -> bytes:
    """Serialized text with the comments, byte order mark and line ends of the file at `path`."""
    from localsalt.modules.file import comments, text

    with open(path, "rb") as stream:
        raw = stream.read()
    encoding = text.exact_encoding(raw, encoding) or "utf-8"
    saved = raw.decode(encoding)

    def data_of(candidate: str) -> Any:
        try:
            return _load(form, candidate.encode(), path, None, options)
        except Exception:  # each library has exceptions of its own
            return candidate

    new = dumped
    if found := comments.of(form, text.plain(saved)):
        new = comments.carried_over(form, text.plain(saved), dumped)
        if data_of(new) != data_of(dumped):  # on top, a comment cannot become part of a value
            new = "\n".join([*found, dumped])
    return text.saved_like(saved, new).encode(encoding)


def _load(form: str, raw: bytes, path: str, encoding: str | None, options: dict[str, Any]) -> Any:
    if form == "msgpack":
        import msgpack

        return msgpack.unpackb(raw, **{"strict_map_key": False, **options})
    text = raw.decode(encoding or "utf-8").removeprefix("\ufeff")
    if form == "yaml":
        import yaml

        return yaml.safe_load(text)  # another program's file, so plain YAML and not Salt's
    if form == "json":
        return json.loads(text, **options)
    if form == "toml":
        import tomllib

        return tomllib.loads(text)
    if form == "python":
        import ast

        return ast.literal_eval(text)
    import configparser

    parser = configparser.ConfigParser(**options)
    parser.read_string(text, path)
    return {section: dict(parser.items(section)) for section in parser.sections()}
