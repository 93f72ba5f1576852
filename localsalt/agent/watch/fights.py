"""How long to leave a path alone that will not stay as it was left. No I/O."""

from __future__ import annotations

from math import inf

FREE_TRIES = 5
CALM = 120.0  # with no try for this long after its wait, a path starts afresh
FIRST_WAIT, LONGEST_WAIT = 2.0, 300.0
LONGEST_IDLE_WAIT = 30.0  # for a busy file whose changes its states do not mind


class Bout:
    def __init__(self) -> None:
        self.repairs = 0
        self.idle_tries = 0
        self.not_before = -inf
        self.is_fight = False
        self.problem = ""  # why the last try failed


class Fights:
    def __init__(self) -> None:
        self.bouts: dict[str, Bout] = {}

    def not_before(self, path: str) -> float:
        return self.bouts[path].not_before if path in self.bouts else -inf

    def repaired(self, path: str, now: float, problem: str = "") -> None:
        bout = self.bouts.setdefault(path, Bout())
        # What has failed would fail again at once, so it gets no free tries.
        bout.repairs = max(bout.repairs + 1, FREE_TRIES if problem else 0)
        bout.problem = problem
        bout.not_before = now + _wait(bout.repairs - FREE_TRIES, LONGEST_WAIT)

    def found_sound(self, path: str, now: float) -> None:
        bout = self.bouts.setdefault(path, Bout())
        bout.idle_tries += 1
        bout.problem = ""
        bout.not_before = now + _wait(bout.idle_tries - FREE_TRIES, LONGEST_IDLE_WAIT)

    def breaks_out(self, path: str) -> bool:
        """Call when `path` has drifted. True once, if that makes it a fight."""
        bout = self.bouts.get(path)
        if bout is None or bout.is_fight or bout.repairs < FREE_TRIES:
            return False
        bout.is_fight = True
        return True

    def forget_calm(self, now: float) -> list[str]:
        """Returns the paths whose fight is over."""
        calm = [path for path, bout in self.bouts.items() if now >= bout.not_before + CALM]
        return [path for path in calm if self.bouts.pop(path).is_fight]

    def next_calm(self) -> float:
        return min((bout.not_before + CALM for bout in self.bouts.values()), default=inf)


def _wait(excess: int, longest: float) -> float:
    return 0 if excess < 0 else min(FIRST_WAIT * 2.0 ** min(excess, 20), longest)
