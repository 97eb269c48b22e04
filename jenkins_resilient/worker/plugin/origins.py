"""Tells the project's own code from that of Python and of installed packages."""

from __future__ import annotations

import os
import re
from functools import cache

_PYTHON = os.path.dirname(os.__file__)
_OURS = os.path.dirname(os.path.dirname(__file__))
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]|^<")


@cache
def is_project(file: str) -> bool:
    return not (_INSTALLED.search(file) or file.startswith((_PYTHON, _OURS)))


def source(file: str) -> str:
    try:
        with open(file, encoding="utf-8", errors="replace") as opened:
            return opened.read()
    except OSError:
        return ""
