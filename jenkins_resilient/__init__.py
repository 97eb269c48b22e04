"""Run each test as an independent, retried job, and know the suite's chance of going green."""

# Names load on first use: tests import `wait_until` in environments that have none of our dependencies.
from importlib import import_module

__version__ = "0.3.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jenkins_resilient.api import read_history, run, why
    from jenkins_resilient.errors import InfrastructureError, JrError, UsageError
    from jenkins_resilient.events import Progress
    from jenkins_resilient.model import Attempt, Outcome, RunRecord, TestResult, Verdict
    from jenkins_resilient.policy.chance.from_one_rate import Estimate, estimate
    from jenkins_resilient.policy.chance.probability import max_attempts, success_probability
    from jenkins_resilient.policy.diagnosis.explanations import Cause, Diagnosis
    from jenkins_resilient.policy.history.runs import PastRun
    from jenkins_resilient.policy.history.stories import Story
    from jenkins_resilient.store.history.view import HistoryView
    from jenkins_resilient.waiting import wait_until

__all__ = [
    "Attempt",
    "Cause",
    "Diagnosis",
    "Estimate",
    "HistoryView",
    "InfrastructureError",
    "JrError",
    "Outcome",
    "PastRun",
    "Progress",
    "RunRecord",
    "Story",
    "TestResult",
    "UsageError",
    "Verdict",
    "estimate",
    "max_attempts",
    "read_history",
    "run",
    "success_probability",
    "wait_until",
    "why",
]
# Searched in this order, so the quickest to import come first.
_HOMES = (
    "waiting",
    "errors",
    "model",
    "events",
    "policy.chance.probability",
    "policy.chance.from_one_rate",
    "api",
    "policy.history.runs",
    "policy.history.stories",
    "store.history.view",
    "policy.diagnosis.explanations",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{home}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
