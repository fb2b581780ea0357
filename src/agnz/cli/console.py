"""Messages, tables and progress. They go to stderr, so that stdout holds only results.

Text is shown as it is: a column called "[red]" is no markup, and control characters are spelled out.
"""

import re
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from datetime import timedelta
from functools import cache
from typing import Any

import typer

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Seconds between progress lines where stderr is a file, as under a batch system.
_LOG_INTERVAL = 10.0


def _printable(text: object) -> str:
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(message: str, *, style: str | None = None, stdout: bool = False) -> None:
    """Print a line; `style` is a colour's name. `stdout` is for text that is the command's result."""
    typer.secho(_printable(message), file=sys.stdout if stdout else sys.stderr, fg=style)


def warn(message: str) -> None:
    say(f"warning: {message}", style="yellow")


def show_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    title: str | None = None,
    stdout: bool = False,
) -> None:
    """Print aligned columns, never cut short. Columns of numbers, as values or text, align right."""
    body = [[_printable(cell) for cell in row] for row in rows]
    layout = []
    for header, *cells in zip(headers, *body, strict=True):
        numeric = all(re.fullmatch(r"[-+]?[\d,.]*%?|nan", cell) for cell in cells)
        layout.append(f"{'>' if numeric else '<'}{max(map(len, [header, *cells]))}")
    if title:
        say(title, stdout=stdout)
    for line in [headers, *body] if any(headers) else body:
        say("  " + "  ".join(map(format, line, layout, strict=False)).rstrip(), stdout=stdout)


class Meter:
    """Called with each count done, it shows the rate and time left: a bar on a terminal, else log lines."""

    def __init__(self, description: str, total: int | None, unit: str) -> None:
        self._description, self._total, self._unit = _printable(description), total, unit
        self._started = self._last_logged = time.monotonic()
        self._done = self._skipped = 0
        self._bar: Any = None

    def skip(self, count: int) -> None:
        """Count work that an earlier run did, which says nothing of the rate."""
        self._done += count
        self._skipped += count

    def __call__(self, count: int) -> None:
        self._done += count
        now = time.monotonic()
        pace = self._pace(now - self._started)
        if (
            self._bar is None
            and sys.stderr.isatty()
            and self._done != self._total
            and now > self._started + 0.5
        ):
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            columns = TextColumn("{task.description}", markup=False), BarColumn(15), "{task.fields[pace]}"
            self._bar = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(self._description, total=self._total, pace=pace)
            self._bar.start()
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=self._done, pace=pace)
        elif now - self._last_logged > _LOG_INTERVAL:
            self._last_logged = now
            say(f"{self._description}: {pace}")

    def _pace(self, seconds: float) -> str:
        rate = (self._done - self._skipped) / max(seconds, 1e-9)
        speed = f"{self._unit}, {rate:,.0f} {self._unit}/s"
        if not self._total or not rate:
            return f"{self._done:,} {speed}"
        left = timedelta(seconds=round(max(self._total - self._done, 0) / rate))
        return f"{self._done:,} of {self._total:,} {speed}, {left} left"

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()


def progress(description: str, total: int | None, *, unit: str = "rows") -> closing[Meter]:
    """`with progress(...) as advance:`, then `advance(count)`. `total` is None where unknown."""
    return closing(Meter(description, total, unit))


@cache
def announce_compilation() -> None:
    """Explain the wait, once, if Numba finds no cached machine code for a kernel."""
    from numba.core import event

    class Notice(event.Listener):
        given = False

        def on_start(self, _: event.Event) -> None:
            if not self.given:
                self.given = True
                say("Compiling for this machine; later runs start at once.")

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:compile", Notice())
