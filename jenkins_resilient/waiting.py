"""A polling wait for test authors. It needs only the standard library of Python 3.9."""

from __future__ import annotations

import json
import os
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
_FIRST_PAUSE = 0.001  # Most conditions come true almost at once.
_LONGEST_GRACE = 0.1
"""As a share of the learned deadline."""

# Kept in a tuple, out of reach of the tools that freeze the clock in a test.
_clock = (time.monotonic, time.sleep)


def _learned(name: str) -> float | None:
    with suppress(ValueError, TypeError, KeyError):
        deadline = float(json.loads(os.environ["JR_WAITS"])[name])
        # SystemRandom leaves alone the sequence that the test may have seeded.
        return deadline * (1 + random.SystemRandom().uniform(0, _LONGEST_GRACE))
    return None


def _report(name: str, seconds: float | None) -> None:
    if path := os.environ.get("JR_WAITS_FILE"):
        # A test must not fail because its timing could not be noted.
        with suppress(OSError), open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps([name, seconds]) + "\n")


def wait_until(condition: Callable[[], T], *, name: str, timeout: float = 120.0, interval: float = 0.05) -> T:
    """Call `condition` until it returns a true value, and return that. Raise `TimeoutError` after `timeout` seconds.

    Under `jr run`, a first attempt gives up sooner once history knows how long the wait called `name` takes in this
    test; the retry then has the whole `timeout`. The pause between calls grows from 1 ms to `interval`.
    """
    __tracebackhide__ = True
    if not callable(condition):
        raise TypeError(f"condition is {condition!r}; pass a function, as in wait_until(lambda: ..., name=...)")
    if not isinstance(name, str) or not name:
        raise ValueError(f"name is {name!r}; say in a few words what is awaited")
    if not (timeout >= 0 and interval > 0):
        raise ValueError(f"timeout is {timeout!r} and interval is {interval!r}; give positive numbers of seconds")
    now, sleep = _clock
    deadline = min(timeout, _learned(name) or timeout)
    start, pause = now(), min(_FIRST_PAUSE, interval)
    while True:
        # Read before the look, so that there is always one more look after the deadline.
        waited = now() - start
        value = condition()
        if hasattr(value, "__await__"):
            getattr(value, "close", lambda: None)()
            raise TypeError("condition returned an awaitable, which is always true; pass a plain function")
        if value:
            _report(name, round(now() - start, 4))
            return value
        if waited >= deadline:
            break
        sleep(max(0.0, min(pause, deadline - (now() - start))))
        pause = min(2 * pause, interval)
    message = f"{name!r} did not come true in {waited:.1f} s; the last value was {value!r}"
    if deadline < timeout:
        _report(name, None)
        message += f" (a learned deadline; the retry waits for {timeout:g} s)"
    raise TimeoutError(message)
