"""Work that the caller may stop waiting for.

Python joins a `ThreadPoolExecutor`'s threads at exit, so one stalled request would keep a hook alive.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


def start(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 - `result` raises it again
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def in_parallel(function: Callable[[K], T], inputs: Sequence[K], most_at_once: int) -> list[T]:
    if len(inputs) < 2:
        return list(map(function, inputs))
    waiting, results = deque(enumerate(inputs)), dict[int, T]()

    def work() -> None:
        while True:
            try:
                number, item = waiting.popleft()
            except IndexError:
                return
            results[number] = function(item)

    try:
        for worker in [start(work) for _ in range(min(most_at_once, len(inputs)))]:
            worker.result()
    finally:
        # After Ctrl-C, nothing more is sent.
        waiting.clear()
    return [results[number] for number in range(len(inputs))]
