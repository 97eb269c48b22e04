"""What history takes from a real git checkout: the revision, and the owners of tests."""

import subprocess

import pytest

from jenkins_resilient.policy.history.details import Revision
from jenkins_resilient.store.codeowners import Codeowners
from jenkins_resilient.store.git import revision


def git(project, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, cwd=project.path, check=True, capture_output=True, text=True).stdout.strip()


def commit(project):
    git(project, "init", "-b", "fix/cart")
    git(project, "add", "-A")
    git(project, "commit", "--allow-empty", "-m", "A change")
    return git(project, "rev-parse", "HEAD")


def test_the_revision_comes_from_git_and_what_git_does_not_know_from_jenkins(project):
    variables = {"GIT_COMMIT": "abc", "GIT_BRANCH": "origin/release/7"}
    assert (revision(project.path, {}), revision(project.path, variables)) == (Revision(), Revision("abc", "release/7"))
    head = commit(project)
    assert revision(project.path, variables) == Revision(head, "fix/cart")
    git(project, "checkout", "--detach")
    assert revision(project.path, {}) == Revision(head)
    assert revision(project.path, variables | {"BRANCH_NAME": "PR-7"}) == Revision(head, "PR-7")


SOURCES = {
    "shop/tests/test_cart.py": ["tests/test_cart.py::TestCart::test_adds[a/b]", "tests.test_cart.TestCart::test_adds"],
    "other/tests/test_cart.py": [],
    "shop/e2e/[id].spec.js": ["e2e/[id].spec.js::adds", "e2e/[id].spec.js[mobile]::adds"],
    "shop/web/cart.test.js": ["web/cart.test.js::adds", "web/cart.test.js [chrome]::adds", "cart.test.js::adds"],
    "shop/orders/src/test/java/shop/CartTest.java": ["orders/shop.CartTest::Inner::weighs(String)[2]"],
    "shop/stock/src/test/java/shop/CartTest.java": ["stock/shop.CartTest::counts"],
    "shop/stock/src/test/kotlin/shop/ShelfTest.kt": ["shop.ShelfTest$Full::holds"],
    "shop/go/cart/total_test.go": ["example.com/shop/v2/cart::TestTotal"],
    "shop/go/cart/tax_test.go": ["example.com/shop/v2/cart::TestTotalTax"],
    "shop/checks/smoke.sh": ["checks/smoke.sh", "./checks/smoke.sh::boots"],
}


def test_every_frameworks_ids_lead_to_their_files_and_an_unclear_one_to_none(project):
    for file in SOURCES:
        project.write(
            file, "func TestTotalTax(t *testing.T) {}" if "tax" in file else "func TestTotal(t *testing.T) {}"
        )
    project.write("shop/go/go.mod", "// The shop.\nmodule example.com/shop/v2\n")
    project.write("docs/CODEOWNERS", "\ufeff* @all\r\n" + "".join(f"/{file} @{file}\r\n" for file in SOURCES))
    commit(project)
    owners = Codeowners(project.path / "shop")
    expected = {test: (f"@{file}",) for file, tests in SOURCES.items() for test in tests}
    expected |= dict.fromkeys(["shop.CartTest::counts", "gone.py::test", "x" * 5000, "a\0b", "", "/etc/passwd"], ())
    assert {test: owners.of(test) for test in expected} == expected


@pytest.mark.parametrize(
    ("places", "origin", "expected"),
    [
        ([".github", ".", "docs"], "", ("@.github",)),
        (["docs", ".gitlab"], "git@github.com:gitlab/shop.git", ("@docs",)),
        ([".", "docs"], "https://gitlab.example.com/shop.git", ("@all",)),
        ([".gitlab"], "", ("@all",)),
    ],
)
def test_the_first_place_counts_and_it_or_the_origin_decides_whose_rules_apply(project, places, origin, expected):
    project.write("tests/test_a.py", "")
    for place in places:
        project.write(f"{place}/CODEOWNERS", f"* @all\n/tests @{place}")
    if origin:
        commit(project)
        git(project, "remote", "add", "origin", origin)
    assert Codeowners(project.path).of("tests/test_a.py::test") == expected
