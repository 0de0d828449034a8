"""Shows on a terminal what unjax is doing, once that has taken more than two seconds."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE = 2.0
Step = str | Callable[[], str]  # A function is asked each time that the line is drawn.
_display_lock = threading.Lock()  # A terminal has room for one display.


class _Work(threading.local):
    def __init__(self) -> None:
        self.steps: list[Step] = []


_work = _Work()


@contextmanager
def working(step: Step) -> Iterator[None]:
    """Steps nest. The clock runs from the start of the outermost, and the innermost is shown."""
    steps, done, display = _work.steps, threading.Event(), None
    steps.append(step)
    if len(steps) == 1 and sys.stderr is not None and sys.stderr.isatty():
        display = threading.Thread(target=_show, args=(steps, done, time.monotonic()), daemon=True)
        display.start()
    try:
        yield
    finally:
        if display is not None:
            done.set()
            display.join()
        steps.pop()


def _show(steps: list[Step], done: threading.Event, start: float) -> None:
    if done.wait(_PATIENCE) or not _display_lock.acquire(blocking=False):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")
    try:
        console = Console(stderr=True)
        with Live(spinner, console=console, transient=True, redirect_stdout=sys.stdout.isatty()):
            while not done.is_set():
                step = steps[-1]
                text = step if isinstance(step, str) else step()
                spinner.text = Text(f"unjax: {text} ({time.monotonic() - start:.0f} s)")
                done.wait(0.1)
    finally:
        _display_lock.release()
