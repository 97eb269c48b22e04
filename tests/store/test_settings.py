import pytest

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import Rule
from jenkins_resilient.store.settings_file import load_settings


def load(folder, text, **options):
    (folder / "jr.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_settings(folder, **options)


def test_a_file_as_windows_saves_it_reads_like_a_clean_one(tmp_path):
    clean = load(tmp_path, 'isolation = "file"\nfail-on-flaky = true\n[[rule]]\nno-retry-output = "x"')
    assert clean.rule == (Rule(no_retry_output="x"),)
    messy = '\ufeffIsolation = "FILE"\r\n\r\nfail_on_flaky = true\r\n[[Rule]]\r\nNo_Retry_Output = "x"\r\n'
    assert load(tmp_path, messy) == clean


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("timout = 5", "did you mean 'timeout'"),
        ("[[rules]]\nlock = 'a'", "did you mean 'rule'"),
        ("[[rule]]\nlok = 'a'", "rule 1.*did you mean 'lock'"),
        ("[[rule]]\njobs = 2", "move it above"),
        ("isolation = 'files'", "did you mean 'file'"),
        ("jobs = 'two'", "number of slots, or auto"),
        ("jobs = true", "'jobs'"),
        ("out = 5", "'out'"),
        ("attempts = 0", "attempts.*from 1"),
        ("timeout = nan", "timeout"),
        ("target = 99.9", "target"),
        ("target = '99%'\nattempts = 3", "keep one"),
        ("jobs = 1\nJobs = 2", "twice"),
        ("[[rule]]\nno-retry-output = '('", "no regular expression"),
        ("repeat-time = -1", "repeat-time.*from 0"),
        ("secrets = ['$LICENCE']", "no variable's name"),
        ("jobs = ", "not valid TOML"),
        ("jobs = " + "[" * 5000, "nested too deeply"),
        ("jobs = 2".encode("utf-16"), "save it as UTF-8"),
        ("#" * 2_000_000, "limit of 1 MB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, text, said):
    with pytest.raises(UsageError, match=said):
        load(tmp_path, text)


def test_options_override_the_file(tmp_path):
    settings = load(tmp_path, "attempts = 3\njobs = 4\ntimeout = 9", target="99.9%", jobs=2, timeout=None)
    assert (settings.attempts, settings.target, settings.jobs, settings.timeout) == (None, 0.999, 2, 9)


def test_paths_in_the_file_start_at_the_file_and_those_in_options_at_the_caller(tmp_path):
    load(tmp_path, "paths = ['tests']\npython = 'env/python'")
    (tmp_path / "sub").mkdir()
    settings = load_settings(tmp_path / "sub", junit="j.xml")
    assert (settings.paths, settings.python) == (("../tests",), str(tmp_path / "env/python"))
    assert (settings.out, settings.junit) == (tmp_path / "jr-results", tmp_path / "sub/j.xml")
