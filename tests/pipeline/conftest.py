from pathlib import Path

import pytest

from tests.pipeline.groovy import Groovy
from tests.pipeline.instant import InstantSteps
from tests.pipeline.jenkins import Jenkins
from tests.support import require


@pytest.fixture(scope="session")
def groovy():
    require("git")
    engine = Groovy()
    yield engine
    engine.close()


@pytest.fixture
def jenkins(groovy, tmp_path):
    jenkins = Jenkins(groovy, tmp_path)
    jenkins.repository.copy(Path(__file__).with_name("projects") / "suite")
    jenkins.commit()
    return jenkins


@pytest.fixture
def instant(groovy, tmp_path):
    """For what the step decides by itself, in many orders."""
    jenkins = Jenkins(groovy, tmp_path, agents=4)
    jenkins.steps, jenkins.copy_artifact = InstantSteps, True
    jenkins.env.pop("JENKINS_URL", None)
    return jenkins
