"""Options and sections of INI files.

A file that changes is laid out as `key = value`, with one blank line between sections. Its
comments, order and repeated keys stay.

Arguments:
    name: The path of the file.
    sections: A list of the sections' names.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list, as_mapping
from localsalt.core.outcome import Changes, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Makes, Undo, named_file
from localsalt.modules import _lines
from localsalt.modules.ini.document import Document, Style

_NO_SECTION = (None, "", "DEFAULT_IMPLICIT")


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS)
def options_present(
    ctx: Context, name: str, sections: Any = None, strict: bool = False, *, style: Style
) -> Outcome:
    """Set options.

    A new option takes the place of a line such as `#port = 80`.

    Arguments:
        sections: `{section: {option: value}}`, or `{option: value}` for one outside any section.
        strict: Remove every option and section that is not named.
    """
    document = Document(name, style)
    wanted = {str(key): value for key, value in as_mapping(sections).items()}
    changes = document.update(wanted)
    if strict and wanted:
        changes |= _remove_others(document, None, wanted)
        for section in document.names():
            if not isinstance(wanted.get(section), dict):
                changes[section] = {"before": document.remove_section(section), "after": None}
            elif removed := _remove_others(document, section, wanted[section]):
                changes[section] = removed | changes.get(section, {})
    return _outcome(document, _lines.discreet(ctx, changes))


def _remove_others(document: Document, section: str | None, wanted: dict[Any, Any]) -> Changes:
    kept = {str(key).strip() for key, value in wanted.items() if not isinstance(value, dict)}
    return {
        key: {"before": document.remove_option(section, key), "after": None}
        for key in document.options(section)
        if key not in kept
    }


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def options_absent(ctx: Context, name: str, sections: Any = None, *, style: Style) -> Outcome:
    """Remove options.

    Arguments:
        sections: `{section: [option, ...]}`. An option outside any section goes under the section
            `''`, or is given as `{option: anything}`.
    """
    document = Document(name, style)
    changes: Changes = {}
    for given, options in as_mapping(sections).items():
        section = None if given in _NO_SECTION and given not in document.names() else str(given)
        if section and section not in document.names() and not isinstance(options, list | dict):
            if (old := document.remove_option(None, section)) is not None:
                changes[section] = old
            continue
        for key in map(str, options if isinstance(options, dict) else as_list(options)):
            if (old := document.remove_option(section, key)) is not None:
                changes.setdefault(given, {})[key] = old
    return _outcome(document, changes)


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS)
def sections_present(ctx: Context, name: str, sections: Any = None, *, style: Style) -> Outcome:
    """Add those of the listed `sections` that are missing, empty."""
    document = Document(name, style)
    return _outcome(document, document.update({section: {} for section in _names(sections)}))


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def sections_absent(ctx: Context, name: str, sections: Any = None, *, style: Style) -> Outcome:
    """Remove the listed `sections`, with all that is in them."""
    document = Document(name, style)
    present = [section for section in _names(sections) if section in document.names()]
    return _outcome(document, {section: document.remove_section(section) for section in present})


def _names(sections: Any) -> list[str]:
    listed = sections if isinstance(sections, dict) else as_list(sections)
    return list(dict.fromkeys(map(str, listed)))


def _outcome(document: Document, changes: Changes) -> Outcome:
    if not changes:
        return Converged(f"{document.path} is as it should be")

    def apply() -> Changes:
        document.save()
        return changes

    return Pending({}, apply, f"change {', '.join(map(str, changes))} in {document.path}")
