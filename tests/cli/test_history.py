"""`jr history show ID` and `jr history report`, after real runs in a real checkout."""

import json

from tests.store.test_checkout import commit

SUITE = """
    import os

    def test_total(): pass

    def test_refund():
        if {broken} and os.environ["JR_ATTEMPT"] == "1":
            raise LookupError(f"order 17 is unknown to {{os.environ['SHOP_TOKEN']}}")
"""
REFUND = "tests/test_shop.py::test_refund"
SECRET = {"SHOP_TOKEN": "hush-hush-value"}


def test_a_flake_is_traced_to_its_commit_its_message_and_its_owner(project):
    assert "there is no history" in project.jr("history", "report").stderr
    project.write(".github/CODEOWNERS", "/tests/ @shop/billing")
    commits = []
    for broken in (False, True):
        project.write("tests/test_shop.py", SUITE.format(broken=broken))
        commits.append(commit(project))
        assert project.jr("run", env=SECRET).status == 0
    history = (project.path / ".jr/history.db").read_bytes()
    assert b"hush" not in history

    (story,) = json.loads(project.jr("history", "show", REFUND, "--json").stdout)["tests"]
    since, message = story["flaky_since"], "LookupError: order 17 is unknown to ****"
    assert [since["before"]["commit"], since["first"]["commit"]] == commits
    assert (since["first"]["branch"], since["first"]["messages"]) == ("fix/cart", [message])
    assert (story["id"], story["runs"], story["flakes"], story["owners"]) == (REFUND, 2, 1, ["@shop/billing"])
    assert project.jr("history", "report").status == 0
    for text in (
        project.jr("history", "show", "refund").stdout,
        (project.path / "jr-results/history.html").read_text(),
    ):
        assert [each for each in (f"{commits[1][:10]} on fix/cart", message, "@shop/billing") if each not in text] == []
    assert (project.path / ".jr/history.db").read_bytes() == history

    mistyped = project.jr("history", "show", "test_refnud")
    assert (mistyped.status, f"did you mean {REFUND!r}" in mistyped.stderr) == (2, True)
    (project.path / ".github/CODEOWNERS").write_bytes(b"* @caf\xe9")
    unowned = project.jr("history", "report")
    assert (unowned.status, "CODEOWNERS is not UTF-8" in unowned.stdout) == (0, True)
    theirs = project.write("site/history.html", "Our history")
    assert (project.jr("history", "report", "--out", "site").status, theirs.read_text()) == (2, "Our history")
