"""The check that exit status, console, JUnit XML, JSON and HTML tell one story."""

import json
import re
from collections import Counter

import lxml.html
from lxml import etree


def _counts(line):
    found = re.findall(r"(\d[\d,]*) (failed in quarantine|failed|regressed|not run|passed|flaky|skipped)", line)
    return Counter({kind: int(count.replace(",", "")) for count, kind in found})


def _kind(test):
    excused = test["verdict"] == "failed" and test.get("quarantined")
    return "failed in quarantine" if excused else test["verdict"].replace("_", " ")


def _as_jenkins_reads_it(case):
    if case.find("skipped") is not None:
        return "skipped"
    return "failed" if case.xpath("failure|error") else "passed"


def _due(test, results):
    kind, fail_on_flaky = _kind(test), results["fail_on_flaky"]
    if kind == "not run" and results["aborted"]:
        return "skipped"
    own = any(each["outcome"] not in ("passed", "skipped") and not each.get("learned") for each in test["attempts"])
    if kind in ("failed", "regressed", "not run") or (
        kind == "flaky" and fail_on_flaky and own and not test.get("quarantined")
    ):
        return "failed"
    return "passed" if kind in ("passed", "flaky") else "skipped"


def _check_junit(root, results, green):
    cases = root.xpath("testsuite[@name != 'jenkins-resilient']/testcase")
    assert list(map(_as_jenkins_reads_it, cases)) == [_due(test, results) for test in results["tests"]]
    assert ("failed" not in map(_as_jenkins_reads_it, root.iter("testcase"))) == green
    for case, test in zip(cases, results["tests"], strict=True):
        assert case.findtext("system-out", "").startswith("FLAKY") == (test["verdict"] == "flaky")
        if test["verdict"] in ("flaky", "regressed", "failed"):
            made = test["attempts"] + test.get("repeats", [])
            failures = sum(attempt["outcome"] not in ("passed", "skipped") for attempt in made)
            assert len(case.xpath("failure|error|skipped|flakyFailure|rerunFailure")) == failures
    for holder in (root, *root):
        tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        assert all(int(holder.get(name)) == len(holder.findall(f".//{tag}")) for name, tag in tags.items())


def _check_html(document, counts, status):
    headline = document.find(".//h1").text_content()
    assert (headline.startswith("GREEN"), _counts(headline)) == (status == 0, counts)
    assert f"exit status {status}" in document.find(".//header").text_content()
    for kind in ("failed", "regressed", "flaky", "failed in quarantine"):
        anchor = "excused" if "quarantine" in kind else kind
        assert len(document.xpath(f"//*[@id='{anchor}']/details")) == counts[kind]
    assert not document.xpath("//script | //style | //*[@style] | //*[@src]")
    for address in document.xpath("//@href"):
        assert re.match(r"https?://|logs/|#|results\.json$|junit\.xml$|history\.html$|report\.css$", address)
        assert not address.startswith("#") or document.get_element_by_id(address[1:]) is not None


def assert_agreement(status, console, out):
    results = json.loads((out / "results.json").read_bytes())
    counts, green = Counter(map(_kind, results["tests"])), status == 0
    assert results["exit_status"] == status
    assert len(results["summary"]) <= 100
    assert bool(re.match("RED|ABORTED|ERROR|NO TESTS", results["summary"])) != green
    assert green or "green" not in results["summary"].lower()
    last = console.splitlines()[-1]
    assert results["summary"] in last
    assert (last.startswith("GREEN"), _counts(last)) == (green, counts)
    assert console.replace("\n", "").replace("\t", "").isprintable()
    _check_junit(etree.parse(out / "junit.xml").getroot(), results, green)
    _check_html(lxml.html.fromstring((out / "report.html").read_text("utf-8")), counts, status)
