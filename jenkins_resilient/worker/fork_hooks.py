"""The hooks with which `threading` and `logging` repair, after a fork, what other threads were holding.

A keeper has no other thread, and running them would be a tenth of what a forked test costs. So they are registered
behind a switch, which is off for a keeper's own forks and for no others.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

_hooks: list[tuple[Any, Callable[[], object]]] = []


def install() -> None:
    """It does nothing for a module that is imported already."""
    if sys.platform != "linux":
        return
    register = os.register_at_fork

    def register_behind_switch(**hooks: Any) -> None:
        ours: dict[str, Any] = {
            when: partial(hook) for when, hook in hooks.items() if hook.__module__ in ("threading", "logging")
        }
        _hooks.extend((switchable, switchable.func) for switchable in ours.values())
        register(**{**hooks, **ours})

    os.register_at_fork = register_behind_switch
    try:
        import logging  # noqa: F401
    finally:
        os.register_at_fork = register


def switch(on: bool) -> None:
    for switchable, hook in _hooks:
        switchable.__setstate__((hook if on else int, (), None, None))
