"""What the step costs a build, and what it leaves on the build's page."""

import re
import zipfile

import pytest
from lxml import html

from tests.pipeline.test_orders import once_each, tasks


def test_one_agent_needs_few_nodes_in_the_graph_with_a_credential_and_html_publisher(instant):
    instant.html_publisher, instant.credentials["reader"] = True, ("name", "token")
    instant.before = lambda _build, _context, step, arguments: 0 if step == "jr" and "pull" in arguments else None
    second = [instant.build("resilientTests(credentialsId: 'reader')", CELL="page") for _ in range(2)][-1]
    assert second.nodes <= 19
    assert second.side_bar == {"jr report": "page"}


@pytest.mark.parametrize("seed", range(3))
def test_without_a_side_bar_the_description_ends_with_the_address_of_each_report(instant, seed):
    instant.seed = seed
    script = """
        currentBuild.description = 'Release 7'
        parallel(a: { resilientTests(name: 'a') }, b: { resilientTests(name: 'b') })
    """
    lines = instant.build(script, BUILD_URL="http://ci/1/", CELL="ok").description.splitlines()
    assert (lines[0], sorted(lines[1:3])) == ("Release 7", ["a: ok", "b: ok"])
    assert sorted(lines[3:]) == [f"Report: http://ci/1/artifact/jr-results-{name}/report.html" for name in "ab"]
    instant.html_publisher = True
    assert "Report" not in instant.build(script, BUILD_URL="http://ci/2/").description


def test_the_console_links_the_report_and_has_the_figures_only_if_an_attempt_failed(jenkins):
    for flaky in ("", "b"):
        build = jenkins.build("resilientTests()", BUILD_URL="http://ci/1/", FLAKY=flaky)
        assert build.lines[-2].split() == ["Report", "http://ci/1/artifact/jr-results/report.html"]
        assert ("Flake rate" in build.log, "GREEN" in build.lines[-1]) == (bool(flaky), True)


@pytest.mark.parametrize("seed", range(4))
def test_an_agent_that_arrives_when_no_task_is_left_does_no_checkout_or_setup(instant, seed):
    del instant.agents[3:]
    instant.seed = seed
    build = instant.build("resilientTests(agents: 8, setup: 'pip install')")
    assert (build.result, tasks(build)) == ("SUCCESS", once_each(8))
    assert build.steps.count("checkout") <= 3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shards", [1, 3])
def test_within_asks_for_no_more_agents_than_the_plan_has_shards(instant, shards, seed):
    instant.seed = seed
    build = instant.build("resilientTests(agents: 8, within: '5 min', jobs: 2)", SHARDS=str(shards))
    assert (build.result, tasks(build)) == ("SUCCESS", once_each(shards))
    assert build.steps.count("node") <= shards
    assert {"--shards=8", "--within=5 min", "--jobs=2"} <= set(build.ran("plan")[0][1])


@pytest.mark.parametrize("struck", ["plan", "--shard=2"])
def test_within_can_be_aborted_before_and_after_the_plan(instant, struck):
    def before(build, _context, step, arguments):
        if step == "jr" and struck in arguments:
            build.trunk.interrupt("Aborted by a user")

    instant.before = before
    build = instant.build("resilientTests(agents: 3, within: '5 min')")
    assert (build.result, len(build.reports)) == ("ABORTED", 0 if struck == "plan" else 1)
    assert all("--aborted" in arguments for _, arguments in build.ran("merge"))


def test_many_logs_and_files_leave_the_report_among_the_20_artifacts_that_a_builds_page_lists(jenkins):
    suite = """
        import os, pathlib, pytest
        @pytest.mark.parametrize("n", range(30))
        def test(n):
            print(f"\\x1b[31mcafé\\x1b[0m <b>{n}")
            file = pathlib.Path(os.environ["JR_ARTIFACTS"], "cart.txt" if n else "shot.png")
            file.write_bytes(b"\\x89PNG\\r\\n\\x1a\\n")
            assert n % 10 or os.environ["JR_ATTEMPT"] != "1"
    """
    jenkins.repository.write("test_suite.py", suite)
    jenkins.commit()
    build = jenkins.build("resilientTests(agents: 2)")
    results = build.artifacts / "jr-results"
    assert build.result == "SUCCESS"
    assert sum(path.is_file() for path in build.artifacts.rglob("*")) <= 16
    links = re.findall(r'href="(logs[^"]*)"', (results / "report.html").read_text("utf-8"))
    page = html.parse(str(results / "logs.html")).getroot()
    assert len(links) >= 3
    for link in links:
        assert "café <b>" in page.get_element_by_id(link.removeprefix("logs.html#")).text_content()
    report = html.parse(str(results / "report.html"))
    assert report.xpath("//img") and "artifacts.zip" in report.xpath("//a/@href")
    assert all((results / each.partition("#")[0]).exists() for each in report.xpath("//a/@href | //img/@src"))
    with zipfile.ZipFile(results / "artifacts.zip") as archive:
        assert len(archive.namelist()) >= 33
    with zipfile.ZipFile(results / "logs.zip") as archive:
        logs = [attempt["log"] for test in build.results()["tests"] for attempt in test["attempts"]]
        assert all(archive.read(log).startswith("\ufeffcafé <b>".encode()) for log in logs)
