"""Things to try, which a lesson asks for one at a time."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from tileviz.findings import refusal
from tileviz.sim import Run

Prompt = tuple[str, Callable[[Run], bool]]


class Prompts:
    def __init__(self, prompts: Sequence[Prompt]) -> None:
        for prompt in prompts:
            match prompt:
                case (str(), test) if callable(test):
                    continue
            raise refusal('A prompt is a text and a test, as in ("Mend it.", lambda run: run.ok).')
        self.texts = [text for text, _ in prompts]
        self.done = 0
        self._tests = [test for _, test in prompts]
        self._judged: Run | None = None

    def judge(self, run: Run | None) -> None:
        """A run ticks off the next prompt at most, and nothing is ever unticked."""
        if run and run is not self._judged and self.done < len(self._tests):
            self._judged = run
            with suppress(Exception):  # it wanted a failed run's cycles, or a part that is gone
                self.done += bool(self._tests[self.done](run))
