from pathlib import Path

import pytest

from tests.pipeline.groovy import Groovy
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
