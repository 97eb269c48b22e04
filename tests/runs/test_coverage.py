"""Coverage that shards measure in workspaces of their own, and that the merge adds up and judges."""

import json
import shutil
import subprocess
import sys

import pytest
from lxml import etree

from tests.frameworks.node_packages import JEST, OLDEST_JEST, link_packages
from tests.support import Project, require

SHOP = {
    "shop/__init__.py": "",
    "shop/unused.py": "def never():\n    return 1",
    "shop/prices.py": """
        def price(member):
            if member:
                return 8
            return 10

        def tax(amount):
            if amount < 0:  # pragma: no branch
                amount = 0
            if amount > 100:
                amount = 100
            return amount
    """,
    "test_a.py": "from shop.prices import *\ndef test_a(): assert price(True) + tax(-1) == 8",
    "test_b.py": """
        import os
        from shop.prices import *

        def test_b():
            assert os.environ.get("JR_ATTEMPT") != "1"
            assert price(False) == 10
    """,
}
COV = ["-p", "pytest_cov", "--cov=shop", "--cov-branch", "--cov-precision=2"]


def sharded(folder, prepare, *plan):
    """The folder of a merge, with the results of two shards that ran elsewhere."""
    home, *agents = projects = [Project(folder / name) for name in ("merge", "one", "deeper/two")]
    for project in projects:
        prepare(project)
    planned = home.jr("plan", "--shards", 2, "--output", "plan.json", *plan)
    assert planned.status == 0, planned.text
    statuses = []
    for number, agent in enumerate(agents, 1):
        options = ["--plan", home.path / "plan.json", "--shard", number, "--out", home.path / f"s{number}"]
        statuses.append(agent.jr("run", *options, f"-j{number}").status)
        shutil.rmtree(agent.path)
    return home, statuses


def write_shop(project):
    for name, text in SHOP.items():
        project.write(name, text)


def merge(project, *args):
    return project.jr("merge", "--plan", "plan.json", *(args or ("s1", "s2")))


def problems(ran):
    return [problem["message"] for problem in ran.results["problems"]]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    reports = ["--cov-report=term-missing", "--cov-report=xml", "--cov-report=html"]
    home, statuses = sharded(tmp_path_factory.mktemp("cov"), write_shop, "--", *COV, *reports, "--cov-fail-under=75")
    assert statuses == [0, 0]
    return home


@pytest.fixture
def home(finished, tmp_path):
    return Project(tmp_path).copy(finished.path)


def test_the_whole_is_what_plain_pytest_measures_though_no_shard_reaches_the_threshold(home):
    ran = merge(home)
    subprocess.run([sys.executable, "-m", "pytest", *COV, "--cov-report=json"], cwd=home.path, env=home.env, check=True)
    native = json.loads((home.path / "coverage.json").read_text())["totals"]["percent_covered"]
    assert ran.status == 0, ran.text
    assert ran.results["coverage"] == {"percent": round(native, 4), "gates": True}
    assert ran.text.count("TOTAL") == 1 and f"{native:.2f}%" in ran.text.partition("TOTAL")[2]
    assert etree.parse(ran.out / "coverage/coverage.xml").getroot().get("lines-covered") == "9"
    assert "written to file" not in ran.text
    assert (ran.out / "coverage/html/index.html").exists()


def test_the_merge_gates_without_the_sources_or_the_tests_interpreter(home):
    shutil.rmtree(home.path / "shop")
    part = home.path / "s2/coverage/part.json"
    part.write_text(part.read_text().replace('"least":75.0', '"least":90'))
    ran = merge(home, "s1", "s2", "--python", "no-such-python")
    assert (ran.status, problems(ran)) == (1, ["over all tests, coverage is 77.78%, below the required 90%"])
    assert "sources that this folder lacks" in ran.text


@pytest.mark.parametrize("damage", ["lost", "all lost", "truncated", "shard"])
def test_coverage_that_has_not_arrived_is_no_pass(home, damage):
    if damage == "truncated":
        (home.path / "s2/coverage/part.json").write_text('{"files":')
    else:
        for folder in {"lost": ["s2/coverage"], "all lost": ["s1/coverage", "s2/coverage"], "shard": ["s2"]}[damage]:
            shutil.rmtree(home.path / folder)
    ran = merge(home)
    assert ran.status == 1 and ran.results["coverage"] is None
    assert "coverage is not added up" in problems(ran)[-1] and "shard 2" in problems(ran)[-1]


def test_a_merge_into_a_shards_folder_can_be_repeated(home):
    assert [merge(home, "s1", "s2", "--out", "s1").status for _ in range(2)] == [0, 0]


def test_the_retries_that_the_merge_makes_count_towards_a_threshold_from_the_settings(tmp_path):
    def prepare(project):
        write_shop(project)
        project.write("cov.ini", "[run]\nrelative_files = true\n[report]\nfail_under = 77")

    options = [*COV, "--cov-config=cov.ini", "--cov-report=json"]
    ran = merge(sharded(tmp_path, prepare, "--shared-environment", "--", *options)[0])
    assert (ran.status, ran.results["coverage"]) == (0, {"percent": 77.7778, "gates": True})
    assert json.loads((ran.out / "coverage/coverage.json").read_text())["totals"]["covered_lines"] == 9


def test_gos_profiles_are_added_up(tmp_path):
    def prepare(project):
        project.write("go.mod", "module example.test/a\n\ngo 1.20\n")
        project.write("a.go", "package a\nfunc A() { print() }\nfunc B() { print() }\nfunc C() { print(); print() }")
        tests = "func TestA(t *testing.T) { A() }\nfunc TestB(t *testing.T) { B() }"
        project.write("a_test.go", f'package a\nimport "testing"\n{tests}')

    require("go")
    ran = merge(sharded(tmp_path, prepare, "--", "-vet=off", "-coverprofile=c.out")[0])
    assert (ran.status, ran.results["coverage"]) == (0, {"percent": 50})
    assert sorted(line[-1] for line in (ran.out / "coverage/cover.out").read_text().splitlines()[1:]) == ["0", "1", "1"]


@pytest.mark.parametrize("packages", [JEST, OLDEST_JEST], ids=["30", "29"])
def test_jests_thresholds_apply_to_the_whole(tmp_path, packages):
    thresholds = {"global": {"branches": 100, "lines": 100}, "./lib/": {"functions": 60}, "./lib/*.js": {"lines": -1}}

    def prepare(project):
        link_packages(project.path, packages)
        settings = {"watchman": False, "coverageThreshold": thresholds, "collectCoverageFrom": ["price.js", "lib/*"]}
        project.write("package.json", json.dumps({"jest": settings}))
        project.write("price.js", "module.exports = member => {\n if (member)\n return 8;\n return 10;\n};")
        project.write("lib/used.js", "module.exports = () => 1;")
        project.write("lib/unused.js", "module.exports = () => {\n return 1;\n};")
        project.write("a.test.js", "test('a', () => { require('./price')(true); require('./lib/used')(); });")
        project.write("b.test.js", "test('b', () => { require('./price')(false); });")

    home, statuses = sharded(tmp_path, prepare, "--", "--coverage")
    assert statuses == [0, 0]
    assert problems(merge(home)) == [
        "over all tests, coverage of functions in ./lib/ is 50.00%, below the required 60%",
        "over all tests, coverage of lines in lib/unused.js misses 2, and may miss 1",
    ]
    assert "BRF:2\nBRH:2" in (home.path / "coverage" / "lcov.info").read_text()
