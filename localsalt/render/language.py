"""Salt's tags, and a code generator whose output says which line wrote it."""

from __future__ import annotations

from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.ext import Extension
from jinja2.parser import Parser

_FORMATS = ("yaml", "json", "text")
_PARSING = ("load_yaml", "load_json")


class SaltTags(Extension):
    """`import_yaml`, `load_yaml`, their JSON and text kin, and `profile`."""

    tags = {"profile"} | {f"{verb}_{kind}" for verb in ("import", "load") for kind in _FORMATS}

    def parse(self, parser: Parser) -> nodes.Node | list[nodes.Node]:
        tag, line = parser.stream.current.value, parser.stream.current.lineno
        if tag.startswith("import_"):
            imported = parser.parse_import()
            module = nodes.Name(imported.target, "load")
            target = nodes.Name(imported.target, "store")
            load = _filter(module, tag.replace("import", "load"))
            return [imported, nodes.Assign(target, load).set_lineno(line)]
        next(parser.stream)
        parser.stream.expect("name:as")
        if tag == "profile":
            parser.parse_expression()
            return parser.parse_statements(("name:endprofile",), drop_needle=True)
        variable = parser.parse_assign_target()
        body = parser.parse_statements(("name:endload",), drop_needle=True)
        return nodes.AssignBlock(variable, _filter(None, tag), body).set_lineno(line)


def _filter(value: nodes.Expr | None, name: str) -> nodes.Filter:
    return nodes.Filter(value, name, [], [], None, None)


class MarkingGenerator(CodeGenerator):
    """Before each piece of output, the generated code notes its line in `rendering.at`.

    In a `load_yaml` or `load_json` block, the note goes into the block's buffer instead.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._opening_load = False
        self._load_buffers: set[str | None] = set()

    def visit_AssignBlock(self, node: nodes.AssignBlock, frame: Frame) -> None:
        last = node.filter
        self._opening_load = last is not None and last.node is None and last.name in _PARSING
        super().visit_AssignBlock(node, frame)

    def buffer(self, frame: Frame) -> None:
        super().buffer(frame)
        if self._opening_load:
            self._load_buffers.add(frame.buffer)
            self._opening_load = False

    def visit_Filter(self, node: nodes.Filter, frame: Frame) -> None:
        if node.node is None and frame.buffer in self._load_buffers:
            self.write(
                f"{self.filters[node.name]}(environment, environment.traced({frame.buffer}))"
            )
        else:
            super().visit_Filter(node, frame)

    def visit_Output(self, node: nodes.Output, frame: Frame) -> None:
        for child in node.nodes:
            self._mark(frame, child)
            super().visit_Output(nodes.Output([child], lineno=child.lineno), frame)

    def start_write(self, frame: Frame, node: nodes.Node | None = None) -> None:
        if node is not None:
            self._mark(frame, node)
        super().start_write(frame, node)

    def _mark(self, frame: Frame, node: nodes.Node) -> None:
        note = f"(environment, {node.lineno}, {isinstance(node, nodes.TemplateData)})"
        if frame.buffer is None:
            self.writeline(f"environment.rendering.at = {note}")
        elif frame.buffer in self._load_buffers:
            self.writeline(f"{frame.buffer}.append({note})")

    def _output_child_to_const(self, node: nodes.Expr, frame: Frame, finalize: Any) -> str:
        # Compiled code is cached, so `{{ 'git' | which }}` must not be worked out here.
        if not isinstance(node, nodes.TemplateData):
            raise nodes.Impossible
        return super()._output_child_to_const(node, frame, finalize)
