"""Readies the template to be forked thousands of times."""

from __future__ import annotations

import codecs
import gc
from contextlib import suppress
from typing import Any

import pytest

from jenkins_resilient.worker import internals, pages

_WORTH_IT_FROM = 50
_REHEARSALS = 10


def _nothing() -> None:
    pass


def _rehearse(session: pytest.Session, attempts: Any) -> None:
    """Fill the caches that pytest and Python fill on first use, with a test of our own that no other plugin sees."""
    with internals.only_our_hooks(session.config):
        for _ in range(_REHEARSALS):
            attempts.rehearse(internals.function_without_fixtures(session, _nothing))


def warm(session: pytest.Session, attempts: Any) -> None:
    """None of this is needed, so whatever goes wrong in it is ignored."""
    if len(session.items) < _WORTH_IT_FROM:
        return
    with suppress(Exception):
        for item in session.items:
            _ = item.location  # pytest caches it.
        codecs.lookup("idna")  # Every test that names a host would import it.
        _rehearse(session, attempts)
    gc.freeze()
    with suppress(Exception):
        pages.gather()
