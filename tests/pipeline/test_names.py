"""Several calls in one build: each has a report and a history of its own, whatever the order."""

import pytest

from tests.pipeline.test_history import wipe_workspaces

CELLS = ["firefox", "chrome", "edge", "safari"]
BY_ARGUMENT = "resilientTests(args: ['--browser', env.CELL])"


def cell(name, steps):
    """As Declarative runs it: the axes are variables, and the innermost stage has one name in every cell."""
    return f"""stage("Matrix - CELL = '{name}'") {{ withEnv(['CELL={name}']) {{ stage('Test') {{ {steps} }} }} }}"""


def matrix(steps, cells=CELLS):
    return f"parallel({', '.join(f'{name}: {{ {cell(name, steps)} }}' for name in cells)})"


def in_turn(steps, cells):
    return "\n".join(cell(name, steps) for name in cells)


def published(build):
    """For each cell, the suffix of its report's folder, and the runs in the history of that name."""
    found = {}
    for report in build.artifacts.glob("*/junit.xml"):
        suffix = report.parent.name.removeprefix("jr-results")
        runs = (build.artifacts / f".jr/history{suffix}.db").read_text().split()
        found[report.read_text().split('"')[1]] = suffix, runs
    return found


def suffixes(build):
    return {name: suffix for name, (suffix, _) in published(build).items()}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("steps", "executors"),
    [
        (BY_ARGUMENT, 4),
        ("stage(env.CELL) { resilientTests(agents: 2) }", 4),
        ("node('linux') { dir(env.CELL) { resilientTests() } }", 2),
        (f"node('linux') {{ {BY_ARGUMENT} }}", 1),
        ("resilientTests(name: env.CELL)", 4),
    ],
)
def test_each_cell_keeps_its_name_and_its_history_in_any_order(instant, steps, executors, seed):
    del instant.agents[executors:]
    instant.seed = seed
    names = suffixes(instant.build(matrix(steps)))
    assert sorted(names) == sorted(CELLS)
    wipe_workspaces(instant)
    instant.seed = seed + 100
    second = instant.build(matrix(steps))
    assert (second.result, len(second.description.splitlines())) == ("SUCCESS", 4)
    assert published(second) == {name: (names[name], [name, name]) for name in CELLS}


def test_a_new_branch_starts_each_cell_from_that_cells_history(instant):
    names = suffixes(instant.build(matrix(BY_ARGUMENT)))
    instant.seed = 1
    request = instant.build(matrix(BY_ARGUMENT, CELLS[::-1]), "shop/PR-1", CHANGE_TARGET="main")
    assert published(request) == {name: (names[name], [name, name]) for name in CELLS}


def test_a_name_outlasts_builds_that_skip_its_call_and_a_new_call_does_not_take_it(instant):
    assert suffixes(instant.build(in_turn(BY_ARGUMENT, "abc"))) == {"a": "", "b": "-2", "c": "-3"}
    instant.build("error 'ended early'")
    assert suffixes(instant.build(in_turn(BY_ARGUMENT, "dc"))) == {"d": "-4", "c": "-3"}
    assert suffixes(instant.build(in_turn(BY_ARGUMENT, "dcba"))) == {"a": "", "b": "-2", "c": "-3", "d": "-4"}


def test_the_only_call_of_a_job_or_of_a_stage_keeps_its_name_when_it_is_edited(instant):
    instant.build("stage('Test') { resilientTests(paths: 'old') }", CELL="a")
    assert published(instant.build("stage('Unit') { resilientTests() }", CELL="a")) == {"a": ("", ["a", "a"])}
    script = """
        stage('Unit') { withEnv(['CELL=a']) { resilientTests(args: [env.BUILD_NUMBER]) } }
        stage('Browser') { withEnv(['CELL=b']) { resilientTests(args: [env.BUILD_NUMBER]) } }
    """
    assert [suffixes(instant.build(script)) for _ in range(2)] == [{"a": "", "b": "-2"}] * 2


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("steps", "remedy"),
    [
        ("resilientTests()", 'make it of the axes, as in name: "${PLATFORM}-${BROWSER}"'),
        ("node('linux') { resilientTests() }", "Give each call a name;"),
        ("resilientTests(name: 'api')", "Give each call a name of its own"),
        ("resilientTests(name: env.CELL == 'edge' ? 'API' : 'api')", "letter case does not tell names apart"),
    ],
)
def test_calls_that_nothing_tells_apart_fail_with_the_remedy_and_overwrite_nothing(instant, steps, remedy, seed):
    del instant.agents[1:]
    instant.seed = seed
    build = instant.build(matrix(steps))
    assert (build.result, len(build.reports), len(published(build))) == ("FAILURE", 1, 1)
    assert remedy in build.error


@pytest.mark.parametrize(("name", "second"), [("null", "jr-results-2"), ("'api'", "jr-results-api-2")])
def test_a_call_that_threw_can_be_made_again(instant, name, second):
    instant.before = lambda build, _context, step, _arguments: 3 if step == "jr" and len(build.commands) == 1 else None
    build = instant.build(f"try {{ resilientTests(name: {name}) }} catch (failure) {{ resilientTests(name: {name}) }}")
    assert (build.result, build.value["report"]) == ("SUCCESS", f"{second}/report.html")
