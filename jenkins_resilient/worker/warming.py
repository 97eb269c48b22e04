"""Readies the template to be forked thousands of times. Most of a fork's cost is the pages that it copies."""

from __future__ import annotations

import ctypes
import gc
from contextlib import suppress
from typing import Any

import pytest

from jenkins_resilient.worker import internals

_WORTH_IT_FROM = 50
_REHEARSALS = 10
_MADV_COLLAPSE = 25
_HUGE_PAGE = 2 << 20
_MOST_HUGE_PAGES = 32


def _nothing() -> None:
    pass


def _rehearse(session: pytest.Session, attempts: Any) -> None:
    """Fill the caches that pytest and Python fill on first use, with a test of our own that no other plugin sees."""
    with internals.only_our_hooks(session.config):
        for _ in range(_REHEARSALS):
            attempts.rehearse(internals.function_without_fixtures(session, _nothing))


def _gather_pages() -> None:
    """Linux copies and frees the page table of a huge page in a fraction of the time, even once it is written to."""
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]
    with open("/proc/self/maps", "rb") as maps:
        heaps = [
            fields[0] for fields in map(bytes.split, maps) if fields[1] == b"rw-p" and fields[5:] in ([], [b"[heap]"])
        ]
    for heap in heaps:
        start, end = (int(address, 16) for address in heap.split(b"-"))
        if _HUGE_PAGE <= end - start <= _MOST_HUGE_PAGES * _HUGE_PAGE:
            madvise(start, end - start, _MADV_COLLAPSE)


def warm(session: pytest.Session, attempts: Any) -> None:
    """None of this is needed, so whatever goes wrong in it is ignored."""
    if len(session.items) < _WORTH_IT_FROM:
        return
    with suppress(Exception):
        for item in session.items:
            _ = item.location  # pytest caches it.
        _rehearse(session, attempts)
    gc.freeze()
    with suppress(Exception):
        _gather_pages()
