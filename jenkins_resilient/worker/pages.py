"""Cheaper forks on Linux, where the cost is mostly pages. All of it is advice, which the kernel may refuse."""

from __future__ import annotations

import ctypes
import mmap
import os
import re
from array import array
from contextlib import suppress

_PAGE = mmap.PAGESIZE
_MADV_POPULATE_WRITE, _MADV_COLLAPSE = 23, 25
_PROCESS_MADVISE, _THIS_PROCESS = 440, -10000
_PRESENT, _SHARED_OR_FILE, _EXCLUSIVE = 1 << 63, 1 << 61, 1 << 56
_HUGE_PAGE = 2 << 20
_LARGEST_AREA = 512 << 20
_MOST_RANGES = 1024
_SAMPLED_FORKS = (4, 8, 12)


def _private_areas() -> list[tuple[int, int]]:
    """The writable ones, but for large reservations that are mostly unused."""
    with open("/proc/self/smaps", "rb") as maps:
        found = re.findall(rb"(?m)^(\w+)-(\w+) rw-p .*\n(?:.*\n)*?Rss: +(\d+)", maps.read())
    areas = [(int(start, 16), int(end, 16), int(kilobytes) << 10) for start, end, kilobytes in found]
    return [(start, end) for start, end, used in areas if end - start <= min(2 * used + 2 * _HUGE_PAGE, _LARGEST_AREA)]


def gather() -> None:
    """The page table of a huge page is copied and freed in a fraction of the time, even once it is written to."""
    madvise = ctypes.CDLL(None).madvise
    for start, end in _private_areas():
        if end - start >= _HUGE_PAGE:
            madvise(ctypes.c_size_t(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)


class Copier:
    """Learns from a few forks which pages they all write to, and has later ones copy those in one call.

    That spares each a fault for every page, which in a virtual machine costs as much as the copy.
    """

    def __init__(self) -> None:
        self._forks = 0
        self._areas: list[tuple[int, int]] = []
        self._call: tuple[object, ...] = ()
        self._syscall = ctypes.CDLL(None).syscall
        # Shared with the forks: the number of ranges, then the start and length of each.
        self._learned = (ctypes.c_size_t * (1 + 2 * _MOST_RANGES)).from_buffer(mmap.mmap(-1, 32 * _MOST_RANGES))

    def before_fork(self) -> None:
        self._forks += 1
        if self._forks == _SAMPLED_FORKS[0]:
            with suppress(OSError):
                self._areas = _private_areas()
        elif self._forks == _SAMPLED_FORKS[-1] + 1:
            ranges = ctypes.addressof(self._learned) + ctypes.sizeof(ctypes.c_size_t)
            call = (_PROCESS_MADVISE, _THIS_PROCESS, ranges, self._learned[0], _MADV_POPULATE_WRITE, 0)
            self._call = tuple(map(ctypes.c_long, call))
            if not _may_advise() or self._syscall(*self._call) <= 0:
                self._call = ()

    def copy(self) -> None:
        if self._call:
            self._syscall(*self._call)

    def learn(self) -> None:
        if self._forks not in _SAMPLED_FORKS:
            return
        try:
            with open("/proc/self/pagemap", "rb", buffering=0) as table:
                read = [
                    os.pread(table.fileno(), (end - start) // _PAGE * 8, start // _PAGE * 8)
                    for start, end in self._areas
                ]
        except OSError:
            return
        pages = {
            start + index * _PAGE
            for (start, _), entries in zip(self._areas, read)
            for index, entry in enumerate(array("Q", entries))
            if entry & (_PRESENT | _SHARED_OR_FILE | _EXCLUSIVE) == _PRESENT | _EXCLUSIVE
        }
        if known := self._learned[1 : 1 + 2 * self._learned[0]]:
            pages &= {
                page for start, size in zip(known[::2], known[1::2]) for page in range(start, start + size, _PAGE)
            }
        ranges: list[int] = []
        for page in sorted(pages):
            if ranges and ranges[-2] + ranges[-1] == page:
                ranges[-1] += _PAGE
            else:
                ranges += page, _PAGE
        del ranges[2 * _MOST_RANGES :]
        self._learned[: 1 + len(ranges)] = [len(ranges) // 2, *ranges]


def _may_advise() -> bool:
    """A seccomp filter may answer a system call that it does not know by killing the caller."""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == 0
    ctypes.CDLL(None).syscall(_PROCESS_MADVISE, _THIS_PROCESS, 0, 0, _MADV_POPULATE_WRITE, 0)
    os._exit(0)
