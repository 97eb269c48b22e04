from datetime import date

import lxml.html
from msgspec.structs import replace

from jenkins_resilient.model import Finding, FindingKind, Insights, Outcome, Problem, QuarantineEntry, RunEstimate
from jenkins_resilient.reports.html.page import page
from tests.reports.browser import screenshot, served
from tests.reports.records import OUTLOOK, START, failed, logged, passed, record, result, skipped, write
from tests.reports.samples import eventful, large


def parse(run, out):
    return lxml.html.fromstring(page(run, out).decode())


def words(element):
    return " ".join(" ".join(element.itertext()).split())


def part(document, anchor):
    return document.get_element_by_id(anchor)


def test_a_failure_shows_its_furthest_attempt_first_and_links_every_log(tmp_path):
    (card,) = part(parse(eventful(tmp_path), tmp_path), "failed").find_class("card")
    attempts = card.find_class("attempt")
    assert [attempt.findtext("p/b") for attempt in attempts] == ["Attempt 2 ", "Attempt 1 ", "Attempt 3 "]
    assert "got furthest" in words(attempts[0])
    assert "GET /orders/17 200" in words(attempts[0])
    logs = card.xpath(".//a[.='log']/@href")
    assert len(set(logs)) == 3
    assert all((tmp_path / log).is_file() for log in logs)
    assert card.xpath(".//a[.='build']/@href") == ["https://jenkins.example/job/worker/7/"]


def test_what_history_knows_is_shown(tmp_path):
    document = parse(eventful(tmp_path), tmp_path)
    newly = part(document, "flaky").find_class("card")[0]
    assert "test_refund newly flaky" in words(newly)
    assert newly.find_class("history")[0].get("title") == "Last 30 runs, oldest first: 29 passed, 1 flaky"
    assert "Drifting slower tests/test_a.py:: test_export now takes 9.1 s" in words(part(document, "findings"))
    assert "test_export 1 1.50 s learned flaky" in words(part(document, "timeouts"))
    assert "index is rebuilt late (since 2023-11-10) 3 days left failed" in words(part(document, "quarantine"))
    assert "206 daily, 310 nightly; this daily run left out 310" in words(part(document, "tiers"))
    assert "test_leap_second expected failure: known fault" in words(part(document, "skipped"))


def test_without_its_stylesheet_the_page_keeps_its_columns_its_links_and_its_legend_apart(tmp_path):
    document = parse(eventful(tmp_path), tmp_path)
    assert {table.get("cellpadding") for table in document.iter("table")} == {"6"}
    assert "Failed · Flaky" in document.find(".//nav").text_content()
    assert part(document, "failed")[0].text_content() == "Failed (1)"
    assert len(set(document.xpath("//*[@class='key']//@fill"))) == 3


def test_a_card_names_the_owners(tmp_path):
    test = replace(result("a", failed()), owners=("@shop/<cart>", "@shop/api"))
    assert "Owners @shop/<cart> @shop/api" in words(part(parse(record(test), tmp_path), "failed"))


def test_a_notice_of_many_lines_is_folded_and_keeps_its_shape(tmp_path):
    notices = parse(record(notices=("Coverage\na.py   90%",)), tmp_path).find(".//aside")
    assert (notices.findtext(".//summary"), notices.findtext(".//pre")) == ("Coverage", "a.py   90%")


def test_an_expired_quarantine_is_called_so(tmp_path):
    run = record(quarantine=(QuarantineEntry("gone", "slow", date(2023, 1, 1), 0),))
    assert "expired, so it gates again not in this run" in words(part(parse(run, tmp_path), "quarantine"))


def test_a_clean_run_is_drawn_at_the_rate_that_it_cannot_rule_out(tmp_path):
    run = record(result("a", passed()), outlook=RunEstimate(0, 0, 0.25, 1, 0.98, 1))
    assert "when 25% of attempts fail" in words(part(parse(run, tmp_path), "curve"))


def test_the_timeline_has_a_lane_for_each_slot_of_each_shard_and_places_attempts_in_time(tmp_path):
    early = result("early", passed(seconds=5, shard=1))
    late = result("late", failed(started=START + 5, seconds=5, shard=2, slot=3))
    chart = part(parse(record(early, late), tmp_path), "timeline")
    assert chart.xpath(".//text[contains(., 'slot')]/text()") == ["shard 1, slot 1", "shard 2, slot 3"]
    ticks = {text.text: text.get("x") for text in chart.iter("text")}
    assert [(bar.get("class"), bar.get("x")) for bar in chart.find(".//svg").iter("rect")] == [
        ("passed", ticks["0 s"]),
        ("failed", ticks["5 s"]),
    ]


def test_20000_failures_fit_and_the_page_says_what_it_left_out(tmp_path):
    content = page(large(tmp_path, 20_000, 20_000), tmp_path)
    assert len(content) < 2_000_000
    document = lxml.html.fromstring(content.decode())
    failures = part(document, "failed")
    shown = len(failures.find_class("id"))
    assert shown > 500
    assert f"{20_000 - shown:,} more are left out" in words(failures)
    (cause,) = document.xpath("//tr[td = '20,000']")
    assert "assert 'pending' == 'paid'" in words(cause) and cause in part(document, "causes").iter()


def test_the_page_stays_under_2_mb_when_every_part_overflows(tmp_path):
    long = "&🎲" * 3000
    attempt = logged(tmp_path, failed(long, Outcome.TIMED_OUT, detail=long), long.encode())
    kinds = [([attempt] * 9, False), ([attempt, passed()], False), ([attempt], True), ([], False), ([skipped(long)], 0)]
    tests = [
        result(
            f"{long[:500]}{kind}{number}",
            *(replace(each, slot=number, started=START + kind * 7 + number % 50) for each in attempts),
            quarantined=bool(quarantined),
            note=long,
        )
        for kind, (attempts, quarantined) in enumerate(kinds)
        for number in range(200)
    ]
    run = record(
        *tests,
        outlook=OUTLOOK,
        problems=(Problem(long, long),) * 100,
        notices=tuple(f"{number}{long}" for number in range(100)),
        quarantine=tuple(QuarantineEntry(test.id, long, date(2023, 1, 1), 1) for test in tests),
        insights=Insights(tuple(Finding(kind, test.id, long) for kind in FindingKind for test in tests)),
    )
    assert len(page(run, tmp_path)) < 2_000_000


def test_chromium_shows_the_whole_page_under_jenkins_policy(tmp_path):
    out = write(tmp_path / "out", eventful(tmp_path / "out", shards=2))
    content = (out / "report.html").read_text("utf-8")
    # The control proves that a violation would be noticed, and that the stylesheet makes a difference.
    control = content.replace('href="report.css"', "").replace("<body>", '<body style="margin: 0">')
    (out / "control.html").write_text(control, "utf-8")
    with served(out) as url:
        document, log = screenshot(f"{url}/report.html", tmp_path / "report.png")
        _, control_log = screenshot(f"{url}/control.html", tmp_path / "control.png")
    assert "Content Security Policy" in control_log
    assert "CONSOLE" not in log
    assert (tmp_path / "report.png").read_bytes() != (tmp_path / "control.png").read_bytes()
    assert words(lxml.html.fromstring(document)) == words(lxml.html.fromstring(content))
