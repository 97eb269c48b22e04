import os

import pytest

from tests.jenkins import real
from tests.jenkins.standin import StandIn
from tests.jenkins.support import client

SUITE = """
    import os, pytest
    @pytest.mark.parametrize("n", range({count}))
    def test(n):
        {body}
"""


@pytest.fixture(autouse=True)
def no_proxy_for_loopback(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def jenkins(tmp_path):
    with StandIn(tmp_path / "jenkins") as server:
        yield server


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    if not real.configured():
        pytest.skip("JR_TEST_JENKINS_URL names no Jenkins to run pipelines on")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        with real.controller(real.configured(), tmp_path_factory.mktemp("served")) as made:
            yield made


@pytest.fixture
def pipeline(controller):
    """Makes a job on the real Jenkins. Those of one test lie side by side in a folder, as branches do."""
    folder = os.urandom(4).hex()
    client(controller.env, f"{controller.folder.name}/{folder}").create(
        b"<com.cloudbees.hudson.plugins.folder.Folder/>"
    )

    def make(script, count=3, body="pass", name=""):
        made = real.Pipeline(controller, f"{folder}/{name or os.urandom(4).hex()}")
        made.project.write("tests/integration/test_shop.py", SUITE.format(count=count, body=body))
        made.commit(script)
        return made

    return make
