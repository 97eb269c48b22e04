"""The docs' examples run, their links lead somewhere, and their references are complete."""

import doctest
import re

import click
import pytest

import jenkins_resilient
from jenkins_resilient.cli import jr
from jenkins_resilient.model import Rule
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.settings_file import load_settings
from tests.support import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md"))]


def read(page):
    return page.read_text(encoding="utf-8")


def test_the_librarys_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    failed, attempted = doctest.testfile(str(DOCS / "library.md"), module_relative=False, encoding="utf-8")
    assert (failed, attempted > 10) == (0, True)


def test_every_public_name_exists_and_is_documented():
    for name in jenkins_resilient.__all__:
        assert getattr(jenkins_resilient, name).__name__ == name
        assert name in read(DOCS / "library.md")


def test_every_setting_is_documented_and_the_example_loads(tmp_path):
    page = read(DOCS / "settings.md")
    keys = {*Settings.__struct_encode_fields__, *Rule.__struct_encode_fields__} - {"cwd", "root", "rule"}
    assert [key for key in keys if f"`{key}`" not in page] == []
    (tmp_path / "jr.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert len(load_settings(tmp_path).rule) == 3


def commands(command=jr, path="jr"):
    if isinstance(command, click.Group) and not command.hidden:
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")
    elif not command.hidden:
        yield path, command


def test_every_command_and_option_is_documented():
    page = read(DOCS / "commands.md")
    for path, command in commands():
        assert path in page
        flags = [param.opts[-1] for param in command.params if isinstance(param, click.Option) and not param.hidden]
        assert [flag for flag in flags if flag not in page] == [], path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"```.*?```", "", read(page), flags=re.S)
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(file), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
