"""What the step does before it asks for an agent."""

import re

import pytest

from jenkins_resilient import __version__
from tests.support import REPOSITORY


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("agent: 8", "unknown argument 'agent' (did you mean agents?)"),
        ("Paths: ['a']", "unknown argument 'Paths' (did you mean paths?)"),
        ("retries: 3", "unknown argument 'retries' (use paths, args, agents,"),
        ("agents: 'eight'", "'agents' must be a whole number from 1 to 1000"),
        ("agents: '1001'", "'agents' must be a whole number"),
        ("agents: 2, within: 'soon'", "'within' must be a time, as in '90 s'"),
        ("agents: 2, within: '0 min'", "'within' must be a time"),
        ("within: '5 min'", "'within' needs 'agents'"),
        ("agents: 0", "'agents' must be a whole number"),
        ("agents: 7 / 2", "'agents' must be a whole number"),
        ("paths: ['a', 1]", "'paths' must be a path or a list of paths"),
        ("args: '-k login'", "'args' must be a list of strings"),
        ("tier: 'weekly'", "'tier' must be one of auto, daily, nightly"),
        ("sharedEnvironment: 'true'", "'sharedEnvironment' must be true or false"),
        ("setup: ['make']", "'setup' must be a command or a closure"),
        ("history: true", "'history' must be false or a path"),
        ("name: '../up'", "'name' must be up to 40 letters"),
        ("target: 99", "'target' must be a probability"),
        ("""python: 'py" & calc'""", "'python' must be text without a quotation mark"),
        ("workerJob: 'w', agents: 2", "'workerJob' and 'agents' exclude each other"),
        ("attempts: 3, target: '99%'", "'attempts' and 'target' exclude each other"),
        ("lable: 'x', timeout: '5 s'", "unknown argument 'lable' (did you mean label?); 'timeout' must be a number"),
        ("jobs: 'many'", "'jobs' must be 'auto' or a whole number"),
        ("why: ''", "'why' must be a test's id"),
        ("workerJob: 'w', jobs: 'auto'", "'workerJob' goes with neither"),
        ("'tests'", "takes named arguments"),
    ],
)
def test_a_wrong_argument_fails_at_once_by_name(jenkins, arguments, complaint):
    build = jenkins.build(f"resilientTests({arguments})")
    assert (build.result, build.steps) == ("FAILURE", ["error"])
    assert complaint in build.error


def test_numbers_may_be_text_or_blank_as_build_parameters_are(jenkins):
    given = "agents: ' 8 ', jobs: \"${2}\", attempts: '', timeout: '1.5', target: '99%', within: '300', name: '7'"
    options = jenkins.build(f"resilientTestsArguments.checked({given})").value
    assert options == {"agents": 8, "jobs": 2, "timeout": "1.5", "target": "99%", "within": 300, "name": "7"}


def test_a_label_expression_is_read_as_jenkins_reads_it(jenkins):
    expected = {
        "": True,
        "linux": True,
        "lin": False,
        "x86-64": True,
        "linux&&windows": False,
        "windows || linux && x86-64": True,
        "(windows || linux) && !x86-64": False,
        "!(windows || mac) && !!linux": True,
        "linux->windows": False,
        "windows -> mac": True,
        "windows <-> mac": True,
        '"linux" && (x86-64': False,
    }
    script = f"{list(expected)!r}.collect {{ resilientTestsArguments.fits(it, 'one linux x86-64') }}"
    assert dict(zip(expected, jenkins.build(script).value, strict=True)) == expected


@pytest.mark.parametrize(("cause", "tier"), [("TimerTrigger$TimerTriggerCause", "nightly"), ("SCMTrigger", "daily")])
def test_the_auto_tier_is_nightly_on_a_timer_and_daily_otherwise(jenkins, cause, tier):
    script = "resilientTestsArguments.selection(resilientTestsArguments.checked(tier: 'auto', label: null), 'h')"
    assert f"--tier={tier}" in jenkins.build(script, causes=[{"_class": f"hudson.triggers.{cause}"}]).value


def test_jr_takes_vet_and_automatic_slots_from_the_step(jenkins):
    build = jenkins.build("resilientTests(vet: true, jobs: 'auto', agents: 2, within: '5 min', args: ['-k', '[a]'])")
    assert (build.result, "--vet" in build.ran("plan")[0][1]) == ("SUCCESS", True)
    assert "--jobs=auto" in build.ran("run")[0][1]


def test_the_library_asks_for_the_jr_of_its_own_commit(jenkins):
    assert jenkins.build("resilientTestsAgent.version()").value == __version__


@pytest.mark.parametrize("page", ["vars/resilientTests.txt", "docs/jenkins.md"])
def test_every_argument_is_documented(jenkins, page):
    names = jenkins.build("resilientTestsArguments.allRules().keySet().collect { it }").value
    assert set(names) <= set(re.findall(r"\w+", (REPOSITORY / page).read_text()))


def test_the_harness_refuses_what_jenkins_would(jenkins):
    with pytest.raises(AssertionError, match="NotSerializableException"):
        jenkins.build("def found = 'a' =~ 'a'; echo 'a step'")
    with pytest.raises(AssertionError, match=r"NotSerializableException: groovy\.lang\.IntRange"):
        jenkins.build("(1..3).collect { it }")
    with pytest.raises(TypeError, match="returnCode"):
        jenkins.build("node('linux') { sh(script: 'true', returnCode: true) }")
    with pytest.raises(AssertionError, match="intdiv"):
        jenkins.build("7.intdiv(2)")
    with pytest.raises(AssertionError, match="CPS cannot follow"):
        jenkins.build("[2, 1].sort { it }")
