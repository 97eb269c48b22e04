"""The recipes of docs/command.md, taken from that page."""

import re
import subprocess

from tests.frameworks.node_packages import MOCHA, link_packages
from tests.support import REPOSITORY, require, unavailable


def recipe(title, language="toml"):
    section = (REPOSITORY / "docs" / "command.md").read_text(encoding="utf-8").partition(f"### {title}\n")[2]
    return re.search(f"```{language}\n(.*?)```", section, re.S)[1]


def test_rspec(project):
    require("rspec")
    if subprocess.run(["gem", "list", "-i", "^rspec_junit_formatter$"], capture_output=True).returncode:
        unavailable("the gem rspec_junit_formatter is not installed")
    project.write("jr.toml", recipe("RSpec"))
    project.write(
        "spec/features/cart_spec.rb",
        """
        RSpec.describe "Cart" do
          it("ships")
          it("adds up") { expect(1 + 1).to eq(2) }
          it("is slow to load") { expect(ENV["JR_ATTEMPT"]).to eq("2") }
        end
        """,
    )
    project.write("spec/unloadable_spec.rb", 'require "nowhere"')
    ran = project.jr("run")
    assert {test["id"]: test["verdict"] for test in ran.results["tests"]} == {
        "spec/features/cart_spec.rb::Cart adds up": "passed",
        "spec/features/cart_spec.rb::Cart is slow to load": "flaky",
        "spec/features/cart_spec.rb::Cart ships": "skipped",
        "spec/unloadable_spec.rb": "failed",
    }
    assert "cannot load such file -- nowhere" in ran.log("spec/unloadable_spec.rb")


def test_mocha(project):
    link_packages(project.path, MOCHA)
    project.write("jr.toml", recipe("Mocha"))
    tests = (
        "it('ships'); it('adds up', () => {}); it('is slow', () => require('assert').equal(process.env.JR_ATTEMPT, 2));"
    )
    project.write("test/shop/cart.js", f"describe('Cart', () => {{ {tests} }});")
    ran = project.jr("run")
    assert (ran.status, ran.verdicts) == (0, {"adds up": "passed", "is slow": "flaky", "ships": "skipped"})


def test_shell_scripts(project):
    project.write("jr.toml", recipe("Shell scripts"))
    project.write("checks/good one.sh", "true | cat")
    project.write("checks/deep/piped.sh", "false | cat\ntrue")
    assert project.jr("run").verdicts == {"checks/good one.sh": "passed", "checks/deep/piped.sh": "failed"}
