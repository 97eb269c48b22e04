"""The token, TLS and redirects."""

import io
import socket
import subprocess
import time

import pytest

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.jenkins.access import take_access
from jenkins_resilient.jenkins.connection import Refused, Unavailable
from tests.jenkins.standin import StandIn
from tests.jenkins.standin.routes import PASSWORD, TOKEN, Reply, page
from tests.jenkins.support import client
from tests.support import require


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"JENKINS_URL": ""}, "JENKINS_URL is not set"),
        ({"JENKINS_URL": "ci.example.com"}, "not a plain http or https address"),
        ({"JENKINS_URL": "https://ci.example.com:x/"}, "not a plain http or https address"),
        ({"JENKINS_URL": f"https://ci.example.com/?token={TOKEN}"}, "not a plain http or https address"),
        ({"JENKINS_URL": f"https://ci:{TOKEN}@ci.example.com/"}, "holds a user name"),
        ({"JENKINS_USER_ID": ""}, "JENKINS_USER_ID is not set"),
        ({"JENKINS_API_TOKEN": f"{TOKEN}\nmore"}, "cannot be sent"),
        ({"JENKINS_API_EXTRA_HEADERS": TOKEN}, "is not a header"),
    ],
)
def test_bad_variables_are_named_and_never_repeated(variables, said):
    good = {"JENKINS_URL": "https://ci.example.com", "JENKINS_USER_ID": "ci", "JENKINS_API_TOKEN": TOKEN}
    with pytest.raises(UsageError, match=said) as error:
        take_access(good | variables)
    assert TOKEN not in str(error.value)


def test_the_token_leaves_the_environment_with_its_copies():
    environment = {"JENKINS_URL": " https://ci.example.com/x\r\n", "JENKINS_USER_ID": "ci", "CI": f"ci:{TOKEN}"}
    environment["JENKINS_API_TOKEN"] = f"{TOKEN}\n"
    access = take_access(environment)
    assert (access.url, access.token) == ("https://ci.example.com/x/", TOKEN)
    assert list(environment) == ["JENKINS_URL", "JENKINS_USER_ID"]
    assert TOKEN not in repr(access)


@pytest.mark.parametrize("status", [400, 401, 403, 404, 429, 500, 502, 503])
def test_an_error_has_the_true_status_and_nothing_that_the_server_echoes(jenkins, status):
    jenkins.fail("", page(status, TOKEN, **{"X-Error": f"no {TOKEN} here"}))
    with pytest.raises(Unavailable if status >= 429 else Refused, match=f"answered {status} .*no \\*+ here") as error:
        client(jenkins.env, "a").about()
    assert TOKEN not in str(error.value)


def test_a_403_names_the_permission_the_user_and_where_the_step_takes_its_user_from(jenkins):
    jenkins.fail("buildWithParameters", page(403), times=2)
    with pytest.raises(Refused) as refusal:
        client(jenkins.env, "a").trigger({"A": "b"})
    assert refusal.value.remedy.startswith("grant Job/Build to ci, or name a user who has that in the credentialsId")


def test_only_a_download_follows_a_redirect_and_then_without_credentials(jenkins, tmp_path):
    job = client(jenkins.env | {"JENKINS_API_TOKEN": PASSWORD}, "a")
    job.create(b"<project/>")
    with StandIn(tmp_path / "elsewhere") as elsewhere:
        target, file = elsewhere.share(b"data"), io.BytesIO()
        jenkins.fail("", Reply(307, headers={"Location": target}), times=3)
        for action in (job.about, lambda: job.trigger({"A": "b"})):
            with pytest.raises(Refused, match="which leads to") as error:
                action()
            assert "presigned" not in str(error.value)
        assert not elsewhere.requests
        assert job.artifact(1, "file", file, 1)
    assert file.getvalue() == b"data"
    assert not {"Authorization", "Cookie", "Jenkins-Crumb"} & set(elsewhere.requests[0].headers)


def test_no_credentials_are_taken_from_netrc(jenkins, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login ci password {TOKEN}")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with pytest.raises(Refused, match="403"):
        client({"JENKINS_URL": jenkins.url}, "a").about()


def test_a_download_past_its_limit_is_refused(jenkins):
    jenkins.add_job("a").add_build(artifacts={"big": bytes(3 << 20)})
    with pytest.raises(Refused, match="larger than the limit of 1 MB"):
        client(jenkins.env, "a").artifact(1, "big", io.BytesIO(), 1)


def test_a_port_that_refuses_or_never_answers_is_named_as_such():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        job = client({"JENKINS_URL": f"http://127.0.0.1:{port.getsockname()[1]}"}, "a")
        with pytest.raises(Unavailable, match="refused"):
            job.connection.persist(job.about, 0.3)
        port.listen()
        job.connection.deadline = time.monotonic()
        with pytest.raises(Unavailable, match="timed out"):
            job.about()


def test_tls_is_verified_whatever_the_environment_says_and_a_private_ca_can_be_named(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    options = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([require("openssl"), *options.split(), *files], check=True, capture_output=True)
    key.write_text(key.read_text() + certificate.read_text())
    monkeypatch.setenv("PYTHONHTTPSVERIFY", "0")
    with StandIn(tmp_path / "jenkins", certificate=key) as jenkins, StandIn(tmp_path / "plain") as plain:
        jenkins.add_job("a").add_build(artifacts={"file": b"data"})
        with pytest.raises(InfrastructureError, match=r"is not trusted.*--ca-file") as error:
            client(jenkins.env, "a").about()
        assert not isinstance(error.value, Unavailable)
        assert not jenkins.requests
        certificate.write_bytes(b"\xef\xbb\xbf" + certificate.read_bytes().replace(b"\n", b"\r\n"))
        job = client(jenkins.env, "a", certificate)
        assert job.about().buildable
        jenkins.artifact_store = plain
        with pytest.raises(Refused, match="leads to http://"):
            job.artifact(1, "file", io.BytesIO(), 1)
        with pytest.raises(UsageError, match="cannot read certificates"):
            client(jenkins.env, "a", tmp_path / "absent.pem")
