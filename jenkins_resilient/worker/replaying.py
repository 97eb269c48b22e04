"""Shows the tests' reports to the template's plugins, which gather them to write a report or to fail the session."""

from __future__ import annotations

import glob
import json
from collections.abc import Sequence
from typing import Any

import pytest

from jenkins_resilient.worker.internals import is_ours
from jenkins_resilient.worker.plugins import count_for_summaries, most_warnings


def is_wanted(config: pytest.Config) -> bool:
    """Whether anyone but pytest and jr both hears of reports and acts at the session's end."""

    def plugins(*hooks: Any) -> set[str]:
        found = (each for hook in hooks for each in hook.get_hookimpls())
        return {each.plugin_name for each in found if not is_ours(each)}

    if most_warnings(config) is not None:
        return True
    hook = config.hook
    ending = plugins(hook.pytest_sessionfinish, hook.pytest_terminal_summary, hook.pytest_unconfigure)
    return bool(plugins(hook.pytest_runtest_logreport) & ending) or any(
        name.endswith("conftest.py") for name in plugins(hook.pytest_sessionfinish, hook.pytest_terminal_summary)
    )


def save(config: pytest.Config, file: str, test: str, number: int, reports: Sequence[Any], warnings: int) -> None:
    data = [config.hook.pytest_report_to_serializable(config=config, report=report) for report in reports]
    with open(file, "a", encoding="utf-8") as saved:
        saved.write("\n" + json.dumps([test, number, data, warnings], default=str, skipkeys=True))


def replay(config: pytest.Config, prefix: str) -> int:
    """Only each test's last attempt, so that a flake is not taken for a failure. Return the number of warnings."""
    last: dict[str, tuple[int, str]] = {}
    for file in glob.glob(f"{glob.escape(prefix)}*"):
        with open(file, encoding="utf-8") as saved:
            for line in saved:
                try:
                    test, number, *_ = json.loads(line)
                except ValueError:
                    continue
                last[test] = max(last.get(test, (0, "")), (number, line))
    total = 0
    for _, line in last.values():
        *_, reports, warnings = json.loads(line)
        total += warnings
        for data in reports:
            report = config.hook.pytest_report_from_serializable(config=config, data=data)
            config.hook.pytest_runtest_logreport(report=report)
            count_for_summaries(config, report)
    return total
