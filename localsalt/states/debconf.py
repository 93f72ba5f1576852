"""Answers to the questions that Debian packages ask. Set them before the package is installed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_mapping
from localsalt.core.errors import SourceError, UsageError
from localsalt.core.outcome import Applied, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import debconf
from localsalt.modules._switches import switch
from localsalt.modules.debconf import Answer


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def set_(ctx: Context, name: str, data: Any) -> Outcome:
    """Answer the questions of the package `name`.

    Arguments:
        name: The package.
        data: A mapping of each question to its `type` and `value`.
    """
    answers = [_answer(name, str(question), given) for question, given in as_mapping(data).items()]
    return _converge(ctx, answers)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS, content=debconf.answers_text)
def set_file(
    ctx: Context,
    name: str,
    source: Any,
    template: str | None = None,
    context: Any = None,
    defaults: Any = None,
) -> Outcome:
    """Load answers from `source`, whose lines are PACKAGE QUESTION TYPE ANSWER.

    Arguments:
        name: Only a label.
        source: The URL or path of the file of answers.
        template: The engine that renders the file, such as `jinja`.
        context: A mapping of variables for the template. They win over `defaults`.
        defaults: A mapping of variables for the template.
    """
    file = debconf.answers_text(ctx, source, template, context, defaults)
    try:
        answers = debconf.answers_in(ctx, file)
    except SourceError as error:
        if not str(source).startswith(("/", "file://")):
            raise
        missing = error

        def fail() -> Applied:
            raise missing

        return Pending({}, fail, f"load {source}, if an earlier state brings it")
    return _converge(ctx, answers)


def _answer(package: str, question: str, given: Any) -> Answer:
    if not (isinstance(given, Mapping) and {"type", "value"} <= given.keys()):
        raise UsageError(f"the question {question} needs a type and a value")
    kind, value = str(given["type"]), given["value"]
    if kind == "boolean":
        value = bool(switch(question, value))
    elif isinstance(value, bool):
        value = str(value)
    return Answer(package, question, kind, debconf.as_text(value)).checked()


def _converge(ctx: Context, answers: list[Answer]) -> Outcome:
    wrong = debconf.unanswered(ctx, answers)
    if not wrong:
        return Converged("Every answer is set")
    shown = {
        answer.question: "(password hidden)" if answer.type == "password" else answer.value
        for answer in wrong
    }

    def apply() -> Applied:
        debconf.store(ctx, answers)
        return shown

    predicted = {question: f"New value: {value}" for question, value in shown.items()}
    return Pending(predicted, apply, f"answer {', '.join(shown)}")
