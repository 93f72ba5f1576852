"""YAML by Salt's rules: `0644` is decimal, dates stay text, and a repeated key is an error.

Data is built straight from the parser's events: several times quicker than PyYAML's loader, with
no recursion, and with a count of what aliases would expand to.
"""

from __future__ import annotations

import codecs
import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import yaml
from yaml import events

from localsalt.core.errors import Location, RenderError
from localsalt.core.limits import MAX_ALIASED_NODES, MAX_NESTING

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, Any] = {
    spelling: value
    for words, value in (("yes true on", True), ("no false off", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INT = re.compile(
    r"[-+]?(0b[01_]+|0[0-7_]+|0|[1-9][0-9_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(:[0-5]?[0-9])+)"
)
_FLOAT = re.compile(
    r"[-+]?[0-9][0-9_]*\.[0-9_]*([eE][-+][0-9]+)?|\.[0-9][0-9_]*([eE][-+][0-9]+)?"
    r"|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
)
# As pasted from a web page: YAML takes it for a letter, in indentation or after `-` or `key:`.
_ESCAPE = r"(\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2}))|\\."  # a pair, or any other
_ODD_SPACE = re.compile(r"[ -]*(?:[^\s:#]+:)?\xa0")
ODD_SPACE = "a no-break space (U+00A0) stands where a plain space is needed"
_NO_KEY: Any = object()
_MERGE_KEY: Any = object()


class Ordered(dict[Any, Any]):
    """A mapping from an SLS file. Salt's `yaml` filter keeps its order, and sorts any other."""

    __slots__ = ()

    def copy(self) -> Ordered:
        return Ordered(self)


yaml.representer.SafeRepresenter.add_representer(Ordered, lambda self, it: self.represent_dict(it))


def ordered(data: Any) -> Any:
    """A deep copy in which every plain mapping is `Ordered`."""
    kind = type(data)
    if kind is dict or kind is Ordered:
        return Ordered({key: ordered(value) for key, value in data.items()})
    return [ordered(item) for item in data] if kind is list else data


def decode(content: bytes, file: str) -> str:
    """The text of a user's file: UTF-8, with or without a byte order mark."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content[:4]:
        raise RenderError("the file is UTF-16; save it as UTF-8", Location(file, 1))
    try:
        return content.removeprefix(codecs.BOM_UTF8).decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"byte 0x{error.object[error.start]:02x} is not UTF-8; save the file as UTF-8"
        raise RenderError(cause, Location(file, line)) from None


def load(text: str, file: str = "<yaml>") -> Any:
    """The data of one YAML document. An error's location is a line of `text`."""
    try:
        return _Builder(file).build(text)
    except yaml.MarkedYAMLError as error:
        if "Unicode character escape" in str(error.problem) and (joined := _joined_pairs(text)):
            return load(joined, file)
        raise _syntax_error(error, text, file) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise RenderError(f"invalid YAML: {error.reason}", Location(file, line)) from None
    except UnicodeEncodeError:
        raise RenderError("invalid YAML: the text is not Unicode", Location(file)) from None


def _joined_pairs(text: str) -> str | None:
    """`text` with one escape for each pair by which JSON writes an emoji; None if it has no pair.

    Only between double quotes is such a pair an escape. Each line keeps its number.
    """
    import json

    def one_escape(escape: re.Match[str]) -> str:
        character = json.loads(f'"{escape[0]}"') if escape[1] else None
        return f"\\U{ord(character):08x}" if character else escape[0]

    pieces, done = [], 0
    with contextlib.suppress(yaml.YAMLError):  # `load` reports what else is wrong
        for token in yaml.scan(text, Loader=yaml.SafeLoader):  # unlike libyaml, it takes a pair
            if isinstance(token, yaml.ScalarToken) and token.style == '"':
                start, end = token.start_mark.index, token.end_mark.index
                pieces += [text[done:start], re.sub(_ESCAPE, one_escape, text[start:end])]
                done = end
    joined = "".join(pieces) + text[done:]
    return joined if joined != text else None


def load_as_text(text: str) -> Any:
    """The data of a document that `load` has read, with each unquoted value as it was typed."""
    return _Builder("<yaml>", plain=str).build(_readable(text))


def _readable(text: str) -> str:
    return (_joined_pairs(text) or text) if "\\ud" in text.lower() else text


def line_of(text: str, path: Sequence[Any]) -> int | None:
    """The line of the key or list item at `path`, or of the nearest parent that exists."""
    try:
        node = yaml.compose(_readable(text), Loader=_Parser)
    except yaml.YAMLError:
        return None
    line = None
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            found = [(item, item) for item in node.value[step : step + 1]]
        elif isinstance(node, yaml.MappingNode):
            found = [pair for pair in node.value if str(pair[0].value) == str(step)]
        else:
            break
        if not found:
            break
        key, node = found[0]
        line = key.start_mark.line + 1
    return line


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> RenderError:
    lines = text.splitlines() or [""]
    mark = error.problem_mark or error.context_mark
    unfinished = error.context_mark and (
        "simple key" in (error.context or "") or (mark and mark.line >= len(lines))
    )
    if unfinished:  # the parser noticed only later; the fault is where the construct began
        mark = error.context_mark
    number = min(mark.line if mark else 0, len(lines) - 1)
    cause = " ".join(filter(None, (error.problem, error.context)))
    oddly_spaced = [n for n in (number, number - 1) if n >= 0 and _ODD_SPACE.match(lines[n])]
    if re.match(r"[ -]*\t", lines[number]):
        cause = "a tab is used for indentation; use spaces"
    elif oddly_spaced:
        number, cause = oddly_spaced[-1], ODD_SPACE
    elif lines[number].startswith("```"):
        cause = "this line is a Markdown fence; delete it"
    return RenderError(f"invalid YAML: {cause}", Location(file, number + 1))


def plain_scalar(text: str) -> Any:
    """What an unquoted scalar means."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "0123456789+-.":
        if _INT.fullmatch(text):
            return _integer(text)
        if _FLOAT.fullmatch(text):
            return _float(text)
    return text


def _integer(text: str) -> int:
    digits = text.replace("_", "").lstrip("+-")
    sign = -1 if text[0] == "-" else 1
    if ":" in digits:
        return sign * int(_sexagesimal(digits))
    if digits.startswith(("0b", "0x")):
        return sign * int(digits, 0)
    # Salt drops leading zeros so that `mode: 0644` is 644, but not after a sign.
    is_octal = text[0] in "+-" and digits[0] == "0"
    return sign * int(digits, 8 if is_octal else 10)


def _float(text: str) -> float:
    text = text.replace("_", "").lower()
    if ":" in text:
        sign = -1 if text[0] == "-" else 1
        return sign * _sexagesimal(text.lstrip("+-"))
    return float(text.replace(".inf", "inf").replace(".nan", "nan"))


def _sexagesimal(text: str) -> float:
    total: float = 0
    for part in text.split(":"):
        total = total * 60 + (float(part) if "." in part else int(part))
    return total


def _tagged_scalar(tag: str, text: str) -> Any:
    kind = tag.removeprefix(_TAG)
    if kind in ("str", "python/unicode", "timestamp", "!"):
        return text
    if kind == "binary":
        import base64

        return base64.b64decode(text + "==")  # Salt forgives missing padding
    if kind == "null":
        return None
    if kind == "bool" and isinstance(_WORDS.get(text), bool):
        return _WORDS[text]
    if kind in ("int", "float"):
        return _integer(text) if kind == "int" else _float(text)
    raise ValueError(f"the tag {tag!r} is not supported")


class _Open:
    """A list or mapping whose end has not been read yet."""

    __slots__ = ("anchor", "data", "first_node", "height", "key", "merges", "tag")

    def __init__(self, event: Any, data: Any, first_node: int) -> None:
        self.data = data
        self.anchor: str | None = event.anchor
        self.tag: str | None = event.tag
        self.first_node = first_node
        self.height = 1
        self.key: Any = _NO_KEY
        self.merges: list[Any] = []

    def finished(self) -> Any:
        data = self.data
        if self.merges:
            inherited = (pair for base in reversed(self.merges) for pair in base.items())
            data = {key: value for key, value in inherited if key not in data} | data
        if not self.tag:
            return data
        kind = self.tag.removeprefix(_TAG)
        if kind in ("!", "map", "seq"):
            return data
        if kind == "set" and isinstance(data, dict):
            return set(data)
        if kind in ("omap", "pairs") and all(isinstance(item, dict) for item in data):
            return [pair for item in data for pair in item.items()]
        raise ValueError(f"the tag {self.tag!r} is not supported")


class _Builder:
    """Builds the data of one document from the parser's events."""

    def __init__(self, file: str, plain: Callable[[str], Any] = plain_scalar) -> None:
        self.file = file
        self.plain = plain
        self.root: Any = None
        self.stack: list[_Open] = []
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # data, nodes, height
        self.nodes = 0
        self.aliased_nodes = 0

    def build(self, text: str) -> Any:
        for event in iter(_Parser(text).get_event, None):
            try:
                if type(event) is events.ScalarEvent:
                    self._scalar(event)
                else:
                    self._structure(event)
            except ValueError as error:
                where = Location(self.file, event.start_mark.line + 1)
                raise RenderError(f"invalid YAML: {error}", where) from None
        return self.root

    def _structure(self, event: Any) -> None:
        kind = type(event)
        if kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
            self._check_depth(1)
            data: Any = {} if kind is events.MappingStartEvent else []
            self.stack.append(_Open(event, data, self.nodes))
            self.nodes += 1
        elif kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
            closed = self.stack.pop()
            data = closed.finished()
            if closed.anchor:
                self.anchors[closed.anchor] = (data, self.nodes - closed.first_node, closed.height)
            self._add(data, closed.height)
        elif kind is events.AliasEvent:
            self._alias(event.anchor)
        elif kind is events.DocumentStartEvent and self.nodes:
            raise ValueError("a second document starts here; a file may hold only one")

    def _scalar(self, event: Any) -> None:
        self.nodes += 1
        value = event.value
        if event.tag:
            value = _tagged_scalar(event.tag, value)
        elif not event.style:
            if "\xa0" in value:
                self._check_spaces(value)
            is_merge = value == "<<" and self.stack and self._awaits_key(self.stack[-1])
            value = _MERGE_KEY if is_merge else self.plain(value)
        if event.anchor:
            self.anchors[event.anchor] = (value, 1, 0)
        self._add(value, 0)

    def _check_spaces(self, plain: str) -> None:
        """Refuse a no-break space where YAML needs a plain one.

        Under a key it may be prose; as a key, or as the whole file, it is a slip.
        """
        parent = self.stack[-1] if self.stack else None
        if (parent is None or self._awaits_key(parent)) and _ODD_SPACE.match(plain):
            raise ValueError(ODD_SPACE)

    def _alias(self, anchor: str) -> None:
        if anchor not in self.anchors:
            raise ValueError(f"the alias {anchor!r} has no finished anchor before it")
        data, nodes, height = self.anchors[anchor]
        self.nodes += nodes
        self.aliased_nodes += nodes
        if self.aliased_nodes > MAX_ALIASED_NODES:
            raise ValueError(f"aliases expand to more than {MAX_ALIASED_NODES:,} values")
        self._check_depth(height)
        self._add(data, height)

    def _check_depth(self, added: int) -> None:
        if len(self.stack) + added > MAX_NESTING:
            raise ValueError(f"data is nested more than {MAX_NESTING} levels deep")

    @staticmethod
    def _awaits_key(parent: _Open) -> bool:
        return parent.key is _NO_KEY and isinstance(parent.data, dict)

    def _add(self, value: Any, height: int) -> None:
        if not self.stack:
            self.root = value
            return
        parent = self.stack[-1]
        if height >= parent.height:
            parent.height = height + 1
        if type(parent.data) is list:
            parent.data.append(value)
        elif parent.key is _NO_KEY:
            if height:
                raise ValueError("a key must be text, not a list or mapping (unrendered {{ }}?)")
            if value in parent.data:
                raise ValueError(f"the key {value!r} appears twice")
            parent.key = value
        else:
            if parent.key is _MERGE_KEY:
                self._merge(parent, value)
            else:
                parent.data[parent.key] = value
            parent.key = _NO_KEY

    @staticmethod
    def _merge(parent: _Open, value: Any) -> None:
        bases = value if isinstance(value, list) else [value]
        if not all(isinstance(base, dict) for base in bases):
            raise ValueError("`<<` takes a mapping or a list of mappings")
        parent.merges[:0] = bases
