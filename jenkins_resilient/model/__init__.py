"""Plain values: what is planned, and what came of it."""

from jenkins_resilient.model.attempts import Artifact, Attempt, NoResult, Outcome, Phase, Placement
from jenkins_resilient.model.cases import DEFAULT_TIMEOUT, MOST_ATTEMPTS, Case, Isolation, QuarantineEntry, Rule, Tier
from jenkins_resilient.model.examinations import (
    DEFAULT_REPEAT_TIME,
    Baseline,
    Conclusion,
    Examination,
    Suspects,
    Suspicion,
    Tally,
)
from jenkins_resilient.model.insights import (
    LIMIT_FACTOR,
    WINDOW,
    Finding,
    FindingKind,
    Insights,
    RecentRuns,
    RedTest,
    RunEstimate,
)
from jenkins_resilient.model.plans import Discovery, Plan
from jenkins_resilient.model.results import Coverage, Problem, RunRecord, Selection, TestResult, Verdict
from jenkins_resilient.model.slots import Bound, SlotChoice
from jenkins_resilient.model.values import Value

__all__ = [
    "DEFAULT_REPEAT_TIME",
    "DEFAULT_TIMEOUT",
    "LIMIT_FACTOR",
    "MOST_ATTEMPTS",
    "WINDOW",
    "Artifact",
    "Attempt",
    "Baseline",
    "Bound",
    "Case",
    "Conclusion",
    "Coverage",
    "Discovery",
    "Examination",
    "Finding",
    "FindingKind",
    "Insights",
    "Isolation",
    "NoResult",
    "Outcome",
    "Phase",
    "Placement",
    "Plan",
    "Problem",
    "QuarantineEntry",
    "RecentRuns",
    "RedTest",
    "Rule",
    "RunEstimate",
    "RunRecord",
    "Selection",
    "SlotChoice",
    "Suspects",
    "Suspicion",
    "Tally",
    "TestResult",
    "Tier",
    "Value",
    "Verdict",
]
