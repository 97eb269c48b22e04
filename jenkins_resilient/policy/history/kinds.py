"""Runs of one kind: those with one slot, or those with several. Tests that collide fail only in the second."""

from functools import cache

from msgspec.structs import replace

from jenkins_resilient.policy.history.past import History, keys_in


def of_kind(history: History, *, parallel: bool) -> History:
    """Each test's past in runs of this kind, which may be empty.

    An imported run is taken to be serial, as most tools are. One of jr that did not note its kind counts for both.
    """
    kinds = {key: history.details[key].parallel if key in history.details else False for key in history.times}
    others = {key for key, kind in kinds.items() if kind is (not parallel)}
    if not others:
        return history

    @cache
    def wanted(runs: bytes) -> list[bool]:
        return [key not in others for key in keys_in(runs)]

    return replace(history, tests={test: past.only(wanted(past.runs)) for test, past in history.tests.items()})


def of_latest_kind(history: History) -> History:
    """The runs that are of the same kind as the latest, which the next is likely to be too."""
    latest = max(history.details, key=history.times.__getitem__, default=None)
    kind = None if latest is None else history.details[latest].parallel
    return history if kind is None else of_kind(history, parallel=kind)
