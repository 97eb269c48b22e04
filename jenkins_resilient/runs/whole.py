"""A whole run on this machine."""

from jenkins_resilient.events import Progress
from jenkins_resilient.model import RunRecord
from jenkins_resilient.runs.lifecycle import conduct
from jenkins_resilient.settings import Settings


def run_suite(settings: Settings, progress: Progress) -> RunRecord:
    return conduct(settings, progress, lambda run: run.execute(run.plan(), is_whole=True))
