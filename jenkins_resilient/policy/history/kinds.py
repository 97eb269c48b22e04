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
