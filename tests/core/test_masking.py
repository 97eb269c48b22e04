from itertools import pairwise
from random import Random

import pytest

from jenkins_resilient.masking import Masker


@pytest.mark.parametrize("name", ["API_TOKEN", "db_password", "GIT_CREDS_PSW", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD"])
def test_secret_looking_names_are_masked(name):
    assert Masker({name: "s3cr3t-value"}).text("a s3cr3t-value b") == "a **** b"


@pytest.mark.parametrize("name", ["PWD", "PATH", "SSH_AUTH_SOCK", "GIT_AUTHOR_NAME", "TOKEN_FILE", "KEYBOARD"])
def test_ordinary_names_are_not(name):
    assert Masker({name: "plain-value"}).text("plain-value") == "plain-value"


def test_a_password_that_is_an_ordinary_word_is_masked_only_where_it_stands_alone():
    assert Masker({"DB_PASSWORD": "test"}).text("tests/test_a.py password=test") == "tests/test_a.py password=****"


@pytest.mark.parametrize("filler", [b"x", b"x\n"])
def test_no_way_of_cutting_a_stream_lets_a_secret_through(filler):
    random, secret = Random(1), b"Zq8-a-long-secret-value-77"
    masker = Masker({"TOKEN": secret.decode()})
    for _ in range(4):
        data = filler * ((4 << 20) + random.randrange(30)) + secret + filler * 50
        cuts = [0, *sorted(random.sample(range(len(data) - 50 * len(filler) - 30, len(data)), 30)), len(data)]
        chunks = (data[start:end] for start, end in pairwise(cuts))
        assert b"".join(masker.stream(chunks)) == data.replace(secret, b"****")


@pytest.mark.parametrize(
    ("secret", "text", "masked"),
    [
        ("hunter2", "xhunter2x", "x****x"),
        ("letmein", r"b'user\nletmein'", r"b'user\n****'"),
        ("letmein", "\x1b[31mletmein", "\x1b[31m****"),
        ("Zq9wX8vU7tS6", "- 9wX8vU7tS6b", "- 9w****b"),
        ("abcdefghij0123456789ABCDEFGHIJ", "'abcdefghij01...89ABCDEFGHIJ'", "'****...****'"),
        ("https://hooks.example/T01/B02/xyz", "see https://docs.example", "see https://docs.example"),
    ],
)
def test_a_secret_is_found_beside_escapes_and_when_cut_short(secret, text, masked):
    assert Masker({"TOKEN": secret}).text(text) == masked
