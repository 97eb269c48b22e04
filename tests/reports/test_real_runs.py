"""The reports of the real `jr run`."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import lxml.html
import pytest
from lxml import etree

from tests.reports.agreement import assert_agreement
from tests.support import REPOSITORY, eventually

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and terminals")

MIXED = """
    import os, pytest

    def test_passes(record_property):
        record_property("ticket", "A-1")

    def test_fails():
        print("\\x1b[31m<b>said</b>\\x00")
        assert 1 == 2

    def test_flakes():
        assert os.environ.get("JR_ATTEMPT") != "1"

    @pytest.fixture
    def database():
        raise ConnectionError("refused")

    def test_needs(database):
        pass

    @pytest.mark.skip(reason="not here")
    def test_skips():
        pass

    @pytest.mark.xfail(reason="known")
    def test_xfails():
        assert False

    class TestGroup:
        @pytest.mark.parametrize("text", ["a::b", "<&>", "é"])
        def test_text(self, text):
            pass
"""


def shape(tree):
    """What Jenkins makes of each case."""
    return {
        (case.getparent().get("name"), case.get("classname"), case.get("name")): (
            [child.tag for child in case.xpath("failure|error|skipped")],
            [dict(each.attrib) for each in case.xpath("skipped|properties/property[@name='ticket']")],
        )
        for case in tree.iter("testcase")
    }


def test_a_red_run_agrees_with_itself_and_its_xml_with_pytests_own(project):
    project.write("tests/test_mixed.py", MIXED)
    project.write("tests/test_broken.py", "import no_such_module")
    ran = project.jr("run", "--attempts", 2, "--junit", "copy.xml")
    assert ran.status == 1
    assert_agreement(ran.status, ran.stdout, ran.out)
    assert "tests/test_broken.py: could not be loaded" in ran.stdout
    assert "Its output ended with\n    | <b>said</b>\\x00\n" in ran.stdout
    plain = [sys.executable, "-m", "pytest", "--junitxml=plain.xml", "--continue-on-collection-errors"]
    subprocess.run(plain, cwd=project.path, env=project.env, capture_output=True)
    assert shape(etree.parse(project.path / "copy.xml")) == shape(etree.parse(project.path / "plain.xml"))


def test_the_example_shows_a_real_flake_and_ends_green(project):
    ran = project.copy(REPOSITORY / "docs/example").jr("run")
    assert ran.status == 0, ran.text
    assert_agreement(ran.status, ran.stdout, ran.out)
    assert "flaky" in ran.verdicts.values()
    page = lxml.html.parse(ran.out / "report.html").getroot()
    figure = page.find_class("figure")[0].text
    assert f"P(green)     {figure}" in ran.stdout and "with one attempt, as without jr" in ran.stdout
    assert f"this suite: {len(ran.tests)} tests, k = 6, {figure}" in page.get_element_by_id("curve").text_content()


@posix
def test_an_aborted_run_agrees_with_itself(project):
    project.write("test_a.py", "import time\ndef test_waits():\n    open('begun', 'w').close()\n    time.sleep(600)")
    process = project.start("run")
    eventually((project.path / "begun").exists)
    process.send_signal(signal.SIGTERM)
    ran = project.finish(process)
    assert ran.status == 128 + signal.SIGTERM
    assert_agreement(ran.status, ran.stdout, ran.out)


@posix
def test_a_terminal_shows_what_is_running_and_then_a_crashs_last_words(project):
    project.write(
        "test_a.py",
        """
        import os, time

        def test_waits():
            while not os.path.exists("seen"):
                time.sleep(0.02)
            print("last words", flush=True)
            os.abort()
        """,
    )
    ours, theirs = os.openpty()
    process = project.start("run", "--attempts", 1, "--timeout", 120, stdout=theirs, env={"TERM": "xterm", "CI": ""})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Linux ends a terminal's output with EIO.
        while data := terminal.read(4096):
            shown += data
            if b"running" in shown:
                (project.path / "seen").touch()
    assert project.finish(process).status == 1
    live, _, ending = shown.rpartition(b"\x1b[?25h")
    assert b"0/1 after" in live
    assert b"| \x1b[0mlast words" in ending or b"| last words" in ending
    assert b"RED: 1 failed" in ending


def test_a_run_whose_reader_has_gone_still_writes_its_reports_and_exits_green(project):
    project.write("test_a.py", "def test_passes(): pass")
    reader, writer = os.pipe()
    os.close(reader)
    ran = project.jr("run", stdout=writer)
    os.close(writer)
    assert (ran.status, ran.stderr, ran.verdicts) == (0, "", {"test_passes": "passed"})
