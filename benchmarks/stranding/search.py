"""Plans the cases, shares them among test hosts, and holds the result against the docs."""

import re
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import NamedTuple

from benchmarks.stranding.cases import SALT_OPTIONS, SETTINGS, Case, cases_of_file, cases_of_key
from benchmarks.stranding.shop import STRANDED, TRANSPORTS, UNDECIDED, Outcome, Shop
from tests.support.target import REPO

PAGE = REPO / "docs/reference/failures.md"
_HEADING = "## The search for a stranded host\n"


class Options(NamedTuple):
    seed: int = 1
    sample: int | None = None  # how many cases to take, of all that there are
    every_damage: bool = False
    only: str = ""  # a regular expression for the keys and files
    hosts: int = 2  # for each transport
    patience: float = 30  # seconds for a commit to be judged, or to land
    let_go: bool = False
    without_git: bool = False


class Search:
    def __init__(self, options: Options, on_outcome: Callable[[Case, Outcome], None]) -> None:
        self.outcomes: dict[Case, Outcome] = {}
        self.files: dict[str, dict[str, bytes | None]] = {}  # what each transport's trace found
        self._options = options
        self._on_outcome = on_outcome

    def run(self) -> None:
        with ThreadPoolExecutor(len(TRANSPORTS)) as pool:
            list(pool.map(self._search_over, TRANSPORTS))

    def _search_over(self, transport: str) -> None:
        with ThreadPoolExecutor(self._options.hosts) as pool:
            with self._new_shop(transport) as shop:
                self.files[transport] = shop.files_read()
                ahead = deque(self._plan(shop))
                others = range(1, min(self._options.hosts, len(ahead)))
                working = [pool.submit(self._work, transport, ahead) for _ in others]
                self._work_until_spoilt(shop, ahead)
            self._work(transport, ahead)
            for worker in working:
                worker.result()

    def _new_shop(self, transport: str) -> Shop:
        options = self._options
        return Shop(transport, options.patience, options.let_go, has_git=not options.without_git)

    def _work(self, transport: str, ahead: deque[tuple[str, int]]) -> None:
        while ahead:
            with self._new_shop(transport) as shop:
                self._work_until_spoilt(shop, ahead)

    def _work_until_spoilt(self, shop: Shop, ahead: deque[tuple[str, int]]) -> None:
        while True:
            try:
                subject, number = ahead.popleft()
            except IndexError:
                return
            case = self._cases_of(shop, subject)[number]
            try:
                outcome = shop.suffer(case)
            except (AssertionError, OSError) as error:
                outcome = Outcome(UNDECIDED, str(error))
            self.outcomes[case] = outcome
            self._on_outcome(case, outcome)
            if outcome.kind in (STRANDED, UNDECIDED):
                return

    def _plan(self, shop: Shop) -> list[tuple[str, int]]:
        """Each subject, with the number of a damage. The content differs from host to host."""
        options, planned = self._options, []
        salt_options = [key for key in SALT_OPTIONS if self._is_tried_on(shop, key)]
        for subject in [*self.files[shop.transport], *SETTINGS, *salt_options]:
            if re.search(options.only, subject):
                planned += [(subject, number) for number in self._damages_of(shop, subject)]
        if options.sample is None:
            return planned
        share = len(range(TRANSPORTS.index(shop.transport), options.sample, len(TRANSPORTS)))
        # Each draws its own lot, so a new key or another machine's files seldom change the sample.
        planned.sort(key=lambda it: self._random("lot", shop.transport, str(it)).random())
        return planned[:share]

    def _is_tried_on(self, shop: Shop, key: str) -> bool:
        """A Salt option is tried wherever it is set, and over one transport in any case."""
        return key in shop.config or self._random(key).choice(TRANSPORTS) == shop.transport

    def _damages_of(self, shop: Shop, subject: str) -> list[int]:
        numbers = list(range(len(self._cases_of(shop, subject))))
        if self._options.every_damage:
            return numbers
        # The wrong value, which comes last, has the most variety, so it gets the most runs.
        return [self._random("damage", shop.transport, subject).choice([*numbers, numbers[-1]])]

    def _cases_of(self, shop: Shop, subject: str) -> list[Case]:
        random = self._random(shop.transport, subject)
        if subject in self.files[shop.transport]:
            return cases_of_file(shop.transport, subject, shop.content(subject), random)
        return cases_of_key(shop.transport, shop.config, subject, random)

    def _random(self, *purpose: str) -> Random:
        """One for each purpose, so that a case is the same whichever others are run."""
        return Random(" ".join([str(self._options.seed), *purpose]))

    def named(self, kind: str) -> list[Case]:
        return sorted((case for case, it in self.outcomes.items() if it.kind == kind), key=str)

    def unexplained(self) -> list[Case]:
        return [case for case in self.named(STRANDED) if case.subject not in exceptions()]


def exceptions() -> set[str]:
    """The keys and files in the first column of the tables in the page's section on the search."""
    section = PAGE.read_text().partition(_HEADING)[2].partition("\n## ")[0]
    cells = re.findall(r"^\|([^|]*)\|", section, re.MULTILINE)
    return set(re.findall(r"`([^`]+)`", " ".join(cells)))
