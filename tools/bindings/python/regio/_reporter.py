"""Progress bars and notes: what the command prints to standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_LOG = logging.getLogger("regio")


def _is_watched() -> bool:
    is_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
    return is_terminal or hasattr(_ipython_shell(), "kernel")


def _ipython_shell() -> object:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def _tqdm() -> Any:
    from tqdm.auto import tqdm  # takes as long to import as regio does, so only a program that shows a bar pays

    return tqdm


class Bar:
    """A bar that appears with the first call."""

    def __init__(self, **look: Any) -> None:
        self._look = look
        self._bar: Any = None
        self._is_closed = False

    def __call__(self, done: int, total: int, remark: str = "") -> None:
        if self._is_closed:  # data may open its validation split later
            return
        if self._bar is None:
            self._bar = _tqdm()(
                initial=done, total=total or None, postfix=remark, mininterval=0, miniters=0, **self._look
            )
            return
        self._bar.total = total or None
        self._bar.set_postfix_str(remark, refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        self._is_closed = True
        if self._bar is not None:
            self._bar.close()


class Reporter:
    """Logs each sentence, and shows it where bars are shown: by default, on a terminal or in a notebook."""

    def __init__(self, progress: bool | None, on_note: Callable[[str], object] | None = None) -> None:
        self._on_note = on_note
        self.shows = _is_watched() if progress is None else progress
        self.notes: list[str] = []

    def note(self, sentence: str) -> None:
        """Keeps a sentence and says it, unless it was said before."""
        if sentence not in self.notes:
            self.notes.append(sentence)
            (self._on_note or self.say)(sentence)

    def say(self, sentence: str) -> None:
        # Names from files must not steer a terminal.
        plain = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in sentence)
        _LOG.info(plain)
        if self.shows:
            _tqdm().write(plain, file=sys.stderr)

    @contextmanager
    def bar(self, **look: Any) -> Iterator[Bar | None]:
        """None where nothing is shown. The keywords are tqdm's."""
        bar = Bar(**look)
        try:
            yield bar if self.shows else None
        finally:
            bar.close()
