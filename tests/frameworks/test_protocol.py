"""The framework in docs/adding-a-framework.md."""

import re

from tests.frameworks.node_packages import JEST, link_packages
from tests.support import REPOSITORY, require


def test_the_documented_example_is_a_whole_framework(project):
    require("perl")
    (project.path / ".git").mkdir()
    page = (REPOSITORY / "docs" / "adding-a-framework.md").read_text(encoding="utf-8")
    project.write("site/jr_tap/__init__.py", re.search("```python\n(.*?)```", page, re.S)[1])
    project.write("site/jr_tap/traits.toml", re.search("```toml\n(.*?)```", page, re.S)[1])
    project.write("site/jr_tap-1.dist-info/METADATA", "Name: jr-tap\nVersion: 1\n")
    project.write("site/jr_tap-1.dist-info/entry_points.txt", "[jenkins_resilient.frameworks]\ntap = jr_tap\n")
    project.write("t/flaky.t", r'print "1..1\n", $ENV{JR_ATTEMPT} == 1 ? "not ok\n" : "ok\n";')
    project.write("t/silent.t", "exit 0;")
    project.write("t/dies.t", "die;")
    ran = project.jr("run", env={"PYTHONPATH": str(project.path / "site")})
    assert (ran.status, ran.verdicts) == (1, {"t/flaky.t": "flaky", "t/silent.t": "not_run", "t/dies.t": "failed"})
    assert ran.results["framework"] == "tap"


def test_planning_starts_no_global_setup(project):
    link_packages(project.path, JEST)
    project.write("jest.config.js", "module.exports = {transform: {}, globalSetup: './setup.js'};")
    project.write("setup.js", "module.exports = () => require('fs').appendFileSync('setups', 'x');")
    project.write("a.test.js", "test('a', () => expect(process.env.JR_ATTEMPT).toBe('2'));")
    project.write("b.test.js", "test('b', () => {});")
    assert project.jr("plan", "--shards", 2, "--output", "plan.json").status == 0
    assert not (project.path / "setups").exists()
