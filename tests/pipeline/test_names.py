"""Several calls in one build: each has a report and a history of its own, whatever the order."""

import pytest

from tests.pipeline.test_history import wipe_workspaces

CELLS = ["firefox", "chrome", "edge", "safari"]
BY_NAME = "resilientTests(name: env.CELL)"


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


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("steps", "executors"), [(BY_NAME, 4), (f"node('linux') {{ {BY_NAME} }}", 1)])
def test_each_cell_keeps_its_name_and_its_history_in_any_order(instant, steps, executors, seed):
    del instant.agents[executors:]
    instant.seed = seed
    instant.build(matrix(steps))
    wipe_workspaces(instant)
    instant.seed = seed + 100
    second = instant.build(matrix(steps))
    assert (second.result, len(second.description.splitlines()), "Sleeping" in second.log) == ("SUCCESS", 4, False)
    assert published(second) == {name: (f"-{name}", [name, name]) for name in CELLS}


def test_a_new_branch_starts_each_cell_from_that_cells_history(instant):
    instant.build(matrix(BY_NAME))
    request = instant.build(matrix(BY_NAME, CELLS[::-1]), "shop/PR-1", CHANGE_TARGET="main")
    assert published(request) == {name: (f"-{name}", [name, name]) for name in CELLS}


def test_a_call_keeps_its_history_when_it_is_edited(instant):
    instant.build("stage('Test') { resilientTests(paths: 'old') }", CELL="a")
    wipe_workspaces(instant)
    assert published(instant.build("stage('Unit') { resilientTests() }", CELL="a")) == {"a": ("", ["a", "a"])}


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (matrix("resilientTests()"), "has no name either"),
        (matrix("resilientTests(name: env.CELL == 'edge' ? 'API' : 'api')"), "in some letter case"),
        (in_turn("resilientTests(args: [env.CELL])", "ab"), "has no name either"),
        (in_turn("stage(env.CELL) { resilientTests(name: 'api') }", "ab"), "has the name 'api'"),
        (in_turn("node('linux') { dir(env.CELL) { resilientTests() } }", "ab"), "has no name either"),
    ],
)
def test_a_second_call_with_the_same_name_fails_with_the_remedy_and_overwrites_nothing(instant, script, complaint):
    build = instant.build(script)
    assert (build.result, len(build.reports), len(published(build))) == ("FAILURE", 1, 1)
    assert complaint in build.error
    assert 'make it of the axes, as in name: "${PLATFORM}-${BROWSER}"' in build.error


@pytest.mark.parametrize(("name", "suffix"), [("null", ""), ("'api'", "-api")])
def test_a_retry_and_a_restart_are_the_same_call_and_know_what_it_found(instant, name, suffix):
    """Nothing but the build's own artifacts can tell them."""
    instant.copy_artifact = False
    instant.before = lambda _build, _context, step, _arguments: wipe_workspaces(instant) if step == "node" else None
    call = f"resilientTests(name: {name}, agents: 1, args: [env.BUILD_NUMBER])"
    first = instant.build(f"retry(2) {{ {call}; error 'the deployment failed' }}", CELL="a")
    assert (first.error, published(first)) == ("the deployment failed", {"a": (suffix, ["a"] * 2)})
    restarted = instant.build(call, restarting=first, CELL="a")
    assert (restarted.result, published(restarted)) == ("SUCCESS", {"a": (suffix, ["a"] * 3)})
