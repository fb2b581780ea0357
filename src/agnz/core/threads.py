"""Work spread over cores by threads. The kernels release the GIL, so no processes are needed.

Numba's own `parallel=True` is avoided: its default pool aborts when Dask calls it from two threads.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from agnz.core.errors import AgnzError

_requested: int | None = None
_this_thread = threading.local()


def set_threads(count: int | None) -> None:
    """Compute on at most `count` threads; None restores the default, every core available."""
    global _requested
    if count is not None and count < 1:
        raise AgnzError(f"the number of threads must be at least 1, not {count}")
    _requested = count


def thread_count(at_most: int | None = None) -> int:
    """The threads that the caller may use: one inside a worker, whose siblings fill the cores.

    `at_most` caps the default, for work whose memory grows with the threads. `set_threads` overrules it.
    """
    if getattr(_this_thread, "is_worker", False):
        return 1
    if _requested is not None:
        return _requested
    cores = os.process_cpu_count() or 1
    return min(cores, at_most or cores)


def _become_worker() -> None:
    _this_thread.is_worker = True


def ordered_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], *, at_most: int | None = None
) -> Iterator[Result]:
    """`map` on all threads, in order, taking only one more item ahead than there are threads."""
    threads = thread_count(at_most)
    if threads == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, initializer=_become_worker)
    try:
        yield from pool.map(work, items, buffersize=threads)
    finally:
        pool.shutdown(cancel_futures=True)


def map_ranges[Result](work: Callable[[int, int], Result], total: int, step: int) -> list[Result]:
    """Call `work(start, stop)` over `range(total)` in pieces of `step`, on all threads.

    The pieces do not depend on the thread count, so neither does a sum of their results.
    """
    if total <= step:
        return [work(0, total)]
    return list(ordered_map(lambda start: work(start, min(start + step, total)), range(0, total, step)))
