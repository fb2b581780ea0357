"""Messages, tables and progress. They go to stderr, so that stdout holds only results.

Text is shown as it is: a column called "[red]" is no markup, and control characters are spelled out.
"""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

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
        say("  " + "  ".join(map(format, line, layout)).rstrip(), stdout=stdout)


def _pace(done: int, total: int | None, seconds: float, unit: str) -> str:
    rate = done / max(seconds, 1e-9)
    if not total or not done:
        return f"{done:,} {unit}, {rate:,.0f} {unit}/s"
    left = timedelta(seconds=round(max(total - done, 0) / rate))
    return f"{done:,} of {total:,} {unit}, {rate:,.0f} {unit}/s, {left} left"


@contextmanager
def progress(description: str, total: int | None, *, unit: str = "rows") -> Iterator[Callable[[int], None]]:
    """Yield `advance(count)`. Shows the rate and time left: a bar on a terminal, else occasional lines."""
    started = last_logged = time.monotonic()
    done = 0
    bar = None

    def advance(count: int) -> None:
        nonlocal bar, done, last_logged
        done += count
        now = time.monotonic()
        pace = _pace(done, total, now - started, unit)
        if bar is None and sys.stderr.isatty() and done != total and now - started > 0.5:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            columns = TextColumn("{task.description}", markup=False), BarColumn(20), "{task.fields[pace]}"
            bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(_printable(description), total=total, pace=pace)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, pace=pace)
        elif now - last_logged > _LOG_INTERVAL:
            last_logged = now
            say(f"{description}: {pace}")

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()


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
