from contextlib import nullcontext

import pytest

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks import recognise
from jenkins_resilient.store.settings_file import load_settings


def recognised(project, files, cwd=".", **options):
    (project.path / ".git").mkdir()
    for name, text in files.items():
        project.write(name, text)
    return recognise(load_settings(project.path / cwd, **options))


@pytest.mark.parametrize(
    ("files", "framework"),
    [
        ({"go.mod": ""}, "go"),
        ({"go.work": ""}, "go"),
        ({"pom.xml": ""}, "maven"),
        ({"settings.gradle.kts": ""}, "gradle"),
        ({"pom.xml": "", "build.gradle": ""}, "maven"),
        ({"jest.config.ts": ""}, "jest"),
        ({"package.json": '{"scripts": {"test": "jest --ci"}}'}, "jest"),
        ({"package.json": '{"devDependencies": {"ts-jest": "29"}}'}, "jest"),
        ({"package.json": '{"devDependencies": {"vitest": "4", "@testing-library/jest-dom": "6"}}'}, "vitest"),
        ({"playwright.config.ts": ""}, "playwright"),
        ({"pyproject.toml": "[tool.pytest.ini_options]"}, "pytest"),
        ({"tests/test_a.py": "", "package.json": '{"devDependencies": {"@testing-library/jest-dom": "6"}}'}, "pytest"),
        ({"go.mod": "", "tox.ini": "[flake8]", "pyproject.toml": "[tool.ruff]"}, "go"),
        ({"src/shop/tests/test_a.py": ""}, "pytest"),
        ({}, "pytest"),
    ],
)
def test_a_project_is_known_by_its_files(project, files, framework):
    assert recognised(project, files) == framework


def test_two_kinds_in_one_folder_need_a_choice(project):
    with pytest.raises(UsageError, match=r"for go and for jest.*--framework"):
        recognised(project, {"go.mod": "", "jest.config.js": ""})


@pytest.mark.parametrize(
    ("options", "framework"),
    [
        ({"framework": "maven"}, "maven"),
        ({"command": "sh {}"}, "command"),
        ({"list_command": "ls"}, "command"),
        ({"paths": ["a.test.mjs"]}, "jest"),
        ({"paths": ["./..."]}, "go"),
        ({"paths": ["test_a.py::test_b"]}, "pytest"),
    ],
)
def test_options_and_paths_settle_the_choice(project, options, framework):
    assert recognised(project, {"go.mod": "", "jest.config.js": ""}, **options) == framework


@pytest.mark.parametrize(("path", "framework"), [("e2e", "playwright"), ("src/a.test.ts", "vitest"), (".", None)])
def test_what_the_named_tests_import_decides_between_two_tools(project, path, framework):
    files = {"vitest.config.ts": "", "src/a.test.ts": "import {test} from 'vitest';"}
    files |= {"playwright.config.ts": "", "e2e/a.spec.ts": 'import {test} from "@playwright/test";'}
    with nullcontext() if framework else pytest.raises(UsageError, match="for playwright and for vitest"):
        assert recognised(project, files, paths=[path]) == framework


def test_the_nearest_project_counts(project):
    assert recognised(project, {"pom.xml": "", "web/jest.config.js": "", "web/src/a.js": ""}, "web/src") == "jest"


def test_a_named_folder_counts_where_nothing_else_does(project):
    assert recognised(project, {"server/go.mod": ""}, paths=["server"]) == "go"


@pytest.mark.parametrize("paths", [[], ["spec"], ["spec/a_spec.rb"]])
def test_a_project_of_an_unknown_tool_is_pointed_to_the_command_option(project, paths):
    with pytest.raises(UsageError, match="--command"):
        recognised(project, {"Gemfile": "", "spec/a_spec.rb": ""}, paths=paths)


def test_an_unknown_framework_is_refused(project):
    with pytest.raises(UsageError, match="did you mean 'jest'"):
        recognised(project, {}, framework="jets")


@pytest.mark.parametrize(("framework", "program"), [("go", "'go'"), ("jest", "'node'")])
def test_a_missing_toolchain_is_named(project, framework, program):
    ran = project.jr("run", "--framework", framework, env={"PATH": str(project.path)})
    assert (ran.status, program in ran.stderr) == (2, True)
