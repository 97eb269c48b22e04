"""A log reads well wherever it is served."""

import pytest

from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.outputs import OutputFolder

SECRET = "s3cr3t-0123456789"


@pytest.mark.parametrize(
    ("output", "log"),
    [
        ("plain\n", "plain\n"),
        ("first\n\x1b[1;31mcafé\x1b[0m\x1b[K\n", "\ufefffirst\ncafé\n"),
        (f"{SECRET[:3]}\x1b[1m{SECRET[3:]}\n", "****\n"),
        ("cut short \x1b[3", "cut short \x1b[3"),
    ],
)
def test_colours_go_and_utf_8_is_marked_once_wherever_the_chunks_are_cut(tmp_path, output, log):
    out, data = OutputFolder(tmp_path, Masker({"SHOP_TOKEN": SECRET})), output.encode()
    for cut in range(len(data)):
        saved = (tmp_path / out.save_log("test", 1, [data[:cut], data[cut:]])[0]).read_bytes()
        assert saved.decode() == log
    assert (tmp_path / out.save_log("test", 2, [saved])[0]).read_bytes() == saved


def test_a_rule_matches_the_first_line_of_a_marked_log(tmp_path):
    assert OutputFolder(tmp_path, Masker({})).save_log("test", 1, ["café".encode()], ["^café"])[1]
