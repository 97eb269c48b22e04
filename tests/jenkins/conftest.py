import pytest

from tests.jenkins.standin import StandIn


@pytest.fixture(autouse=True)
def no_proxy_for_loopback(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def jenkins(tmp_path):
    with StandIn(tmp_path / "jenkins") as server:
        yield server
