"""What plugins say about retries. jr makes those of rerunfailures, flaky and pytest-retry, which would hide them."""

from __future__ import annotations

import inspect
import os
import platform
import re
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pytest

_RERUNFAILURES, _FLAKY, _RETRY = "pytest_rerunfailures", "flaky.flaky_pytest_plugin", "pytest_retry.retry_plugin"
_MOST_DELAYS = 10  # Later retries repeat the last, so that a backoff stays finite.
_FAILED = pytest.fail.Exception
# These call `pytest.fail` when they have written the expected output, and raise AssertionError when it merely differs.
_SNAPSHOT_WRITERS = ("pytest_regressions.common", "pytest_snapshot.plugin")


class Reruns:
    def __init__(self) -> None:
        self.plugins: set[str] = set()

    def take_over(self, config: pytest.Config) -> None:
        for plugin in config.pluginmanager.get_plugins():
            if (name := getattr(plugin, "__name__", None)) in (_RERUNFAILURES, _FLAKY, _RETRY):
                self.plugins.add(name)
                config.pluginmanager.unregister(plugin)
                config.addinivalue_line("markers", "flaky: how jr is to retry this test")

    def _marked(self, item: pytest.Item) -> dict[str, Any] | None:
        """The keywords of its marker or decorator, if it has one."""
        for holder in (getattr(item, "function", None), getattr(item, "cls", None)):
            if runs := getattr(holder, "_flaky_max_runs", None):
                passes, keep = (getattr(holder, f"_flaky_{name}", None) for name in ("min_passes", "rerun_filter"))
                return {"max_runs": runs, "min_passes": passes, "rerun_filter": keep}
        if (mark := item.get_closest_marker("flaky")) is None:
            return None
        names = ["max_runs", "min_passes", "rerun_filter"]
        if _RERUNFAILURES in self.plugins:
            names = ["reruns", "reruns_delay", "reruns_delay_backoff_factor"]
        return {**dict(zip(names, mark.args)), **mark.kwargs}

    def terms(self, item: pytest.Item) -> dict[str, Any]:
        """Fields for its `Case`."""
        if not self.plugins:
            return {}
        config, marked = item.config, self._marked(item)
        if ((marked or {}).get("min_passes") or (_option(config, "force_flaky") and config.option.min_passes) or 1) > 1:
            raise pytest.UsageError(f"min_passes of {item.nodeid} cannot be used under jr, which stops at a first pass")
        reruns = _reruns(config, marked)
        excluded = _option(config, "rerun_exclude_path") or ()
        if any(item.path.is_relative_to(config.rootpath / path) for path in excluded):
            reruns = 0
        terms: dict[str, Any] = {} if reruns is None else {"attempts": reruns + 1}
        if marked is not None and reruns:
            terms["known_flaky"] = True
        given = marked or {}
        delay = given.get("reruns_delay", given.get("delay", _option(config, "reruns_delay", "retry_delay")))
        factor = given.get("reruns_delay_backoff_factor", _option(config, "reruns_delay_backoff_factor"))
        if delay and float(delay) > 0:
            steps = range(1 if factor is None else min(reruns or 1, _MOST_DELAYS))
            terms["delays"] = [float(delay) * float(factor or 1) ** step for step in steps]
        return terms

    def publish(self, item: pytest.Item, reports: Sequence[Any], attempts: int = 0) -> None:
        """Fill in the keys that pytest-retry offers to a project's hooks: after each phase, and after the test."""
        if _RETRY in self.plugins:
            keys, outcomes = sys.modules[_RETRY], {report.outcome for report in reports}
            item.stash[keys.outcome_key] = next((each for each in ("failed", "skipped") if each in outcomes), "passed")
            if attempts:
                item.stash[keys.attempts_key] = attempts
                item.stash[keys.duration_key] = sum(report.duration for report in reports)

    def why_final(self, item: pytest.Item, error: BaseException) -> str:
        """Why this failure must not be retried; "" if it may be."""
        modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
        if "hypothesis.core" in modules and _is_the_tests(error):
            return "a retry could pass by not drawing this counterexample"
        if isinstance(error, _FAILED) and any(module in modules for module in _SNAPSHOT_WRITERS):
            return "it has written its expected output, on which a retry would pass"
        return "the options or the marker for reruns forbid it" if self.plugins and self._forbid(item, error) else ""

    def _forbid(self, item: pytest.Item, error: BaseException) -> bool:
        config, marked = item.config, self._marked(item) or {}
        only = marked.get("only_rerun", _option(config, "only_rerun"))
        never = marked.get("rerun_except", _option(config, "rerun_except"))
        if (only and not _matches(only, error, context=True)) or (never and _matches(never, error, context=False)):
            return True
        kinds, excluded = marked.get("only_on"), marked.get("exclude")
        if _RETRY in self.plugins and not (kinds or excluded):
            kinds, excluded = config.hook.pytest_set_filtered_exceptions(), config.hook.pytest_set_excluded_exceptions()
        if (kinds and type(error) not in kinds) or (excluded and type(error) in excluded):
            return True
        try:
            keep = marked.get("rerun_filter")
            if keep and not keep((type(error), error, error.__traceback__), item.name, item, None):
                return True
            return not _holds(marked.get("condition", True), item, error)
        except Exception:
            return True


def _is_the_tests(error: BaseException) -> bool:
    """With errors of its own, Hypothesis says that a failure did not repeat, or that the test was slow."""
    if type(error).__module__ == "hypothesis.errors":
        return False
    inside = getattr(error, "exceptions", None)
    return any(map(_is_the_tests, inside)) if isinstance(inside, tuple) else isinstance(error, (Exception, _FAILED))


def _option(config: pytest.Config, *names: str) -> Any:
    """From the command line, or else the ini file; None if it is in neither."""
    for name in names:
        if (value := getattr(config.option, name, None)) is not None:
            return value
        with suppress(ValueError):
            if value := config.getini(name):
                return value
    return None


def _reruns(config: pytest.Config, marked: dict[str, Any] | None) -> int | None:
    if (forced := _option(config, "force_reruns")) is not None:
        return int(forced)
    general = _option(config, "reruns", "retries")
    if marked is None:
        if _option(config, "force_flaky"):
            return int(config.option.max_runs) - 1
        return None if general is None else int(general)
    own = marked.get("reruns", marked.get("retries", (marked.get("max_runs") or 2) - 1))
    return int(own) + (int(general or 0) if _option(config, "reruns_mode") == "append" else 0)


def _matches(patterns: Any, error: BaseException | None, *, context: bool) -> bool:
    """Whether a class or a regular expression among them fits this error or one that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        text = f"{type(error).__name__}: {error}"
        for pattern in [patterns] if isinstance(patterns, (str, type)) else patterns:
            if isinstance(error, pattern) if isinstance(pattern, type) else re.search(pattern, text):
                return True
        error = error.__cause__ or (error.__context__ if context and not error.__suppress_context__ else None)
    return False


def _holds(condition: Any, item: Any, error: BaseException) -> bool:
    if callable(condition):
        return bool(condition(error) if inspect.signature(condition).parameters else condition())
    if isinstance(condition, str):
        names = {"os": os, "sys": sys, "platform": platform, "config": item.config}
        return bool(eval(condition, {**names, **item.obj.__globals__, "error": error}))
    return condition is None or bool(condition)
