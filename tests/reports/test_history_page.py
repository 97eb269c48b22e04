import random
import string

import lxml.html

from jenkins_resilient import read_history
from jenkins_resilient.policy.history.details import Revision
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.recording import with_run
from jenkins_resilient.reports.html.history_page import history_page, write_history_page
from jenkins_resilient.store.history import update
from tests.policy.making import history_of, result, run
from tests.policy.test_stories import flaky
from tests.reports.browser import screenshot, served
from tests.reports.test_html import part, words

HOSTILE = "<script>alert(1)</script>\x1b[31m\x00&"


def view_of(project, history):
    update(project.path / ".jr/history.db", lambda _: history)
    return read_history(cwd=project.path)


def parse(view):
    return lxml.html.fromstring(history_page(view).decode())


def test_the_charts_have_a_mark_for_each_run_and_the_line_follows_the_green_rate(project):
    document = parse(view_of(project, history_of(a="PKFP", b="PK2F")))
    green, flakes, lost = part(document, "trends").iter("svg")
    assert [bar.get("class") for bar in green.iter("rect")] == ["P", "P", "red", "red"]
    heights = [110 - float(point.split(",")[1]) for point in green.find("polyline").get("points").split()]
    assert list(map(round, heights)) == [100, 100, 67, 50]
    assert [(bar.get("height"), words(bar).rpartition(": ")[2]) for bar in flakes.iter("rect")] == [
        ("100.0", "2 flaky tests"),
        ("50.0", "1 flaky test"),
    ]
    times = [words(bar).rpartition(": ")[2].removesuffix(" in retries") for bar in lost.iter("rect")]
    assert times == ["2.00 s", "3 min 19 s", "1 min 39 s"]
    assert "Really green 50% 2 of the last 4 runs" in words(document)


def test_runs_without_details_are_charted_and_said_to_have_no_times(project):
    history = history_of(a="PKFP")
    document = parse(view_of(project, History(history.tests, history.times)))
    assert "not on record for 4 runs" in words(part(document, "trends"))
    assert words(part(document, "red")).endswith("- a")


def test_a_calm_suite_and_one_whose_only_run_was_aborted_get_a_page(project):
    for history in (history_of(a="P"), with_run(History(), run(result("a"), aborted=2), {}, (), 0)):
        assert "No test flakes" in words(parse(view_of(project, history)))


def test_the_page_stays_small_and_says_so_when_everything_fails_at_length(project):
    chance, history = random.Random(1), History()
    tests = ["".join(chance.choices(string.ascii_letters, k=900)) for _ in range(60)]
    for _ in range(150):
        history = with_run(history, run(*(result(test, chance.choice("FK")) for test in tests)), {}, (), 0)
    content = history_page(view_of(project, history))
    assert (len(content) < 600_000, b"These are the first 50" in content) == (True, True)


def test_chromium_shows_the_page_under_jenkins_policy_and_users_text_stays_text(project):
    test = f"test_a.py::test[{HOSTILE}]"
    project.write("test_a.py", "")
    project.write("CODEOWNERS", "* @<img/src=x>")
    history = History()
    for record in (run(result(test, "F")), run(flaky(test, f"found {HOSTILE}"))):
        history = with_run(history, record, {}, (), 0, Revision("<i>", HOSTILE))
    page = write_history_page(view_of(project, history), project.path / "out")
    with served(page.parent) as url:
        shown, log = screenshot(f"{url}/history.html", project.path / "history.png")
    document = lxml.html.fromstring(shown)
    assert "CONSOLE" not in log
    assert not document.xpath("//script | //style | //img | //*[@style]")
    assert words(document) == words(lxml.html.fromstring(page.read_text("utf-8")))
    assert all(text in words(part(document, "fix")) for text in ("found <script>", "@<img/src=x>", "on <script>"))
