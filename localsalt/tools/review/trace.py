"""Follows one compile: notes each error and goes on, and notes what was asked of the host."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from localsalt.core.context import Run
from localsalt.core.errors import LocalsaltError, Location, RenderError, describe
from localsalt.fileserver.snapshot import SourceFile
from localsalt.tools.review.findings import Finding, Severity, Stage

# Wrong whatever a host would answer.
_CERTAIN = re.compile(
    r"invalid (Jinja|Python)|there is no (function|module) |is not supported|has no argument"
)
# Errors of a template that are not about a value. They stand if the opposite answers agree.
_TESTABLE = re.compile(
    r"^(?!.*the loaded text)(invalid YAML|there is no template|'\w+' is undefined|"
    r"(the mapping|'dict object') has no attribute)"
)
_MISSING_DATA = re.compile(r"(state .*?: )?there is no (pillar|grain) (?!SLS)")
_OF_A_SECRET = re.compile("localsalt_secret_|base64|padding|loaded text|has no element|to unpack")
_MISSING_STATE = re.compile(
    r"""^state ['"](.*?)['"]: (?:there is no such state|\w+: there is no [^'"]*['"](.*?)['"])"""
)
_MISSING_FILE = re.compile("there is no (SLS|template|state|function|module|folder)|is not a file")
_MISSING_MODULE = re.compile(r"there is no (state|function) '\w+\.\w+'$|localsalt leaves out")
_READS_PILLAR = re.compile(r"pillar|config\.get|\b[IJ]@")
_PLACED = re.compile(r"([^\s]+?)(?::(\d+))?: (.*)", re.DOTALL)


class Part:
    """An SLS, a top file, or one state's templates."""

    def __init__(self, name: str, file: SourceFile | None) -> None:
        self.name = name
        self.file = file
        self.origin = file.origin if file else ""
        self.read = [file] if file else []  # with what it imports or renders
        self.asks: set[str] = set()
        self.blind = False  # it was given nothing where a host has data of an unknown shape
        self.own_code: set[str] = set()  # of `asks`, what the tree's own Python would answer
        self.failed = False

    def text(self) -> str:
        return self.file.read().decode(errors="replace") if self.file else ""


class Trace:
    def __init__(self, run: Run) -> None:
        self.findings: list[Finding] = []
        self.parts: list[Part] = []
        self.unread: dict[str, str] = {}  # by file, Python that was not run
        self.opened: set[str] = set()  # every file that was compiled, imported or rendered
        self.has_secrets = False
        self.files_unknown = ""  # why the tree may lack files that a host has
        self.modules_unknown = ""  # why a host may have modules that are not known here
        self._run = run
        self._stage: Stage = "compile"
        self._find: Callable[[str], SourceFile | None] = lambda sls: None
        self._open = [Part("", None)]
        self._pillar = Part("pillar", None)  # what holds for the pillar holds for all that follows
        self._warnings_seen = 0
        run.attempt = self._attempt

    def begin(self, stage: Stage, find: Callable[[str], SourceFile | None]) -> None:
        """`find` gives the file of an SLS."""
        self._stage, self._find = stage, find

    def ask(self, what: str, blind: bool = False) -> None:
        for part in (self._open[-1], *[self._pillar] * (self._stage == "pillar")):
            part.asks.add(what)
            part.blind |= blind

    def lacks_pillar(self) -> None:
        """Note that the pillar is not what the tree means it to be."""
        self._pillar.blind = True

    def ask_own_code(self, what: str) -> None:
        self.ask(what, blind=True)
        for part in (self._open[-1], *[self._pillar] * (self._stage == "pillar")):
            part.own_code.add(what)

    def reads(self, file: SourceFile) -> None:
        self._open[-1].read.append(file)
        self.opened.add(file.origin)

    def report(self, stage: Stage, error: Exception, severity: Severity = "error") -> None:
        part = self._open[-1]
        known = isinstance(error, LocalsaltError)
        cause = error.cause if isinstance(error, LocalsaltError) else describe(error)
        where = (known and getattr(error, "location", None)) or Location(part.origin)
        doubt = self._doubt(part, error, cause) if severity == "error" else ""
        if stage == "compile":
            cause += _formula_hint(cause)
        self.findings.append(
            Finding("unverified" if doubt else severity, stage, where, cause, doubt)
        )
        self._pillar.blind |= stage == "pillar"

    def sls(self, name: str) -> AbstractContextManager[None]:
        label = f"pillar {name}" if self._stage == "pillar" else name
        try:
            file = self._find(name)
        except LocalsaltError:  # reading it will say why
            file = None
        return self.within(Part(label, file), self._stage)

    def templates_of(self, sls: str) -> AbstractContextManager[None]:
        """Around the rendering of one state's files."""
        parent = next((it for it in self.parts if it.name == sls), Part(sls, None))
        part = Part(sls, parent.file)
        part.asks, part.blind = set(parent.asks), parent.blind
        part.own_code, part.read = set(parent.own_code), list(parent.read)
        return self.within(part, "template")

    @contextmanager
    def within(self, part: Part, stage: Stage) -> Iterator[None]:
        self._take_warnings()
        self._open.append(part)
        try:
            yield
        except Exception as error:  # whatever a tree holds, the rest is still worth checking
            part.failed = stage == "compile"
            self.report(stage, error)
        finally:
            self._take_warnings()
            self._open.pop()
            if part.asks or stage != "template":
                self.parts.append(part)

    @contextmanager
    def _attempt(self, sls: str | None) -> Iterator[None]:
        if sls is not None:
            with self.sls(sls):
                yield
            return
        try:
            yield
        except LocalsaltError as error:
            self._open[-1].failed = True
            self.report(self._stage, error)

    def _take_warnings(self) -> None:
        for text in self._run.warnings[self._warnings_seen :]:
            where = Location(self._open[-1].origin)
            if placed := _PLACED.fullmatch(text):
                where, text = Location(placed[1], int(placed[2] or 0) or None), placed[3]
            if not self._missing_state_doubt(text):
                self.findings.append(Finding("warning", "state", where, text))
        self._warnings_seen = len(self._run.warnings)

    def _doubt(self, part: Part, error: Exception, cause: str) -> str:
        """Why an error may not happen on the host; empty if there is no reason to think so."""
        if self.files_unknown and _MISSING_FILE.search(cause):
            return self.files_unknown
        if self.modules_unknown and _MISSING_MODULE.search(cause):
            return self.modules_unknown
        if _CERTAIN.search(cause):
            return ""
        for branch in (it for it in part.asks if it.startswith("the branch ")):
            if f"environment {branch.removeprefix('the branch ')}" in cause:
                return f"{branch} is not under review"
        if doubt := self._missing_state_doubt(cause):
            return doubt
        in_template = isinstance(error, RenderError) and not cause.startswith("invalid YAML")
        asked = ", ".join(sorted(part.asks | self._pillar.asks))
        if (in_template or _MISSING_DATA.match(cause)) and (part.blind or self._pillar.blind):
            return f"only the host can answer {asked}" if asked else "the pillar is incomplete"
        if in_template and not _TESTABLE.match(cause):
            if asked:
                return f"only the host can answer {asked}"
            if self.has_secrets and _OF_A_SECRET.search(cause):
                return "secrets are placeholders here"
        return self._own_code_doubt(part, error, cause)

    def _own_code_doubt(self, part: Part, error: Exception, cause: str) -> str:
        """Whatever is made from an answer that the tree's own Python was not asked for."""
        where = getattr(error, "location", None)
        if where and where.file != part.origin:  # such as a requisite, which is looked up last
            part = next((it for it in self.parts if it.origin == where.file), part)
        texts = [file.read().decode(errors="replace") for file in part.read]
        asked = set(part.own_code)
        if any(_READS_PILLAR.search(text) for text in texts):
            asked |= self._pillar.own_code
        if not asked or _stands_as_written(part, cause, where):
            return ""
        return f"it hangs on {', '.join(sorted(asked))}, which was not run"

    def _missing_state_doubt(self, cause: str) -> str:
        """A state may be missing because the file that declares it gave less than on a host."""
        if not (missing := _MISSING_STATE.match(cause)):
            return ""
        name = re.escape(missing[2] or missing[1])
        declared = re.compile(
            rf"""(?m)^\s*['"]?{name}['"]?\s*:|name: ['"]?{name}|^\S*\{{\{{.*:\s*$"""
        )
        for part in self.parts:
            unsure = part.failed or part.asks or self._pillar.asks or self._pillar.blind
            if part.name.startswith("pillar ") or part.name.endswith(".py") or not unsure:
                continue
            text = part.text()
            if part.origin in self.unread or (part.failed and "include:" in text):
                return f"{part.origin} was not compiled"
            if part.failed and declared.search(text):
                return f"{part.origin} was not compiled in full"
            if (
                re.search(rf"""(?m)^['"]?{name}['"]?\s*:|name: ['"]?{name}""", text)
                and "{%" in text
            ):
                return f"{part.origin} may declare it on the host"
        return self.files_unknown


def _stands_as_written(part: Part, cause: str, where: Location | None) -> bool:
    """Whether an error is about text that no template has made."""
    text = part.text()
    if cause.startswith("invalid YAML") and where and where.line and where.file == part.origin:
        nearby = text.splitlines()[max(where.line - 3, 0) : where.line + 1]
        return not re.search(r"\{[{%]", "".join(nearby))
    if _MISSING_FILE.search(cause):
        name = re.search(r"salt://[^\s'\"]+|(?<=SLS ')[^']+|(?<=no state ')\w+\.\w+", cause)
        whole = name and rf"(?m)(?<![\w./}}-]){re.escape(name[0])}(['\",:\]}}]|\s*$)"
        return bool(whole and re.search(whole, text))
    return False


def is_certain(finding: Finding) -> bool:
    """Whether it is wrong in whichever branch of a template it stands."""
    unknown_state = finding.stage == "state" and finding.severity == "error"
    return (
        finding.stage == "argument"
        or (unknown_state and "there is no state" in finding.message)
        or (finding.severity == "error" and bool(_CERTAIN.search(finding.message)))
    )


def _formula_hint(cause: str) -> str:
    """For a missing SLS that has the name of a formula that comes with localsalt."""
    missing = re.fullmatch(r"there is no SLS '([\w-]+)' in the environment '\w+'", cause)
    if missing is None:
        return ""
    from localsalt.tools.runtime import formulas_folder

    is_ours = (formulas_folder() / missing[1]).is_dir()
    return f"; `localsalt formula add {missing[1]}` copies localsalt's" if is_ours else ""
