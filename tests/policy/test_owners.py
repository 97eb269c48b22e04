import pytest

from jenkins_resilient.policy.owners import Owners


@pytest.mark.parametrize(
    ("pattern", "file", "github", "gitlab"),
    [
        ("*", ".ci/test_a.py", True, True),
        ("*.py", "a/b/test_a.py", True, True),
        ("*.PY", "test_a.py", False, False),
        ("/test_a.py", "a/test_a.py", False, False),
        ("e2e/", "web/e2e/cart/a.js", True, True),
        ("e2e/", "web/e2e", False, False),
        ("/e2e/", "web/e2e/a.js", False, False),
        ("/e2e", "e2e/cart/a.js", True, False),
        ("e2e/cart/", "web/e2e/cart/a.js", False, True),
        ("/e2e/*", "e2e/a.js", True, True),
        ("/e2e/*", "e2e/cart/a.js", False, False),
        ("**/e2e", "web/e2e/a.js", True, False),
        ("/web/**/a.js", "web/a.js", True, True),
        (r"old\ tests/", "old tests/a.js", True, True),
        ("/app/[id]/", "app/[id]/a.js", True, False),
        ("/test_[ab].py", "test_a.py", False, True),
        ("/{a,b}.py", "a.py", False, False),
    ],
)
def test_patterns_match_as_each_host_has_them(pattern, file, github, gitlab):
    assert [bool(Owners(f"{pattern} @team", each).of(file)) for each in (False, True)] == [github, gitlab]


def test_on_github_the_last_entry_counts_even_if_it_names_nobody():
    text = "# all\n*\t@all\n\n  /api/ @org/api qa@example.com # not @web\n/api/old/\n!/api/a.py\n"
    owners = Owners(text, gitlab=False)
    assert list(map(owners.of, ["a.py", "api/a.py", "api/old/a.py"])) == [("@all",), ("@org/api", "qa@example.com"), ()]


def test_gitlabs_sections_add_up_and_have_their_own_defaults_and_exclusions():
    text = "* @all\n^[Web tests][2] @web\nweb/\n!web/old/\n[Data] @data\n*.sql\n[web TESTS]\nweb/**/pay.js @@maintainer"
    owners = Owners(text, gitlab=False)
    assert owners.of("web/a.sql") == ("@all", "@web", "@data")
    assert owners.of("web/pay.js") == ("@all", "@@maintainer")
    assert owners.of("web/old/pay.js") == ("@all",)
