"""What setup writes to $JR_ENV."""

from random import Random

import pytest

from jenkins_resilient.processes.setup_teardown import parse


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_comments_spaces_and_values_of_several_lines(start, newline):
    lines = [
        b"A=1  ",
        b"",
        b"# it's",
        b"export B='x y '",
        b'C="one',
        b"# two",
        b'three"',
        b"D=",
        b"E=5 # e",
    ]
    handed = parse(start + newline.join(lines))
    assert handed.variables == {"A": "1", "B": "x y ", "C": "one\n# two\nthree", "D": "", "E": "5 # e"}
    assert handed.bad_lines == []


@pytest.mark.parametrize("quote", ["", "'", '"'])
def test_a_password_is_taken_as_written(quote):
    random = Random(1)
    for _ in range(3000):
        password = "".join(random.choices("ab#$\\{}n='\"é`", k=random.randint(1, 8)))
        if not quote and len(password) > 1 and password[0] == password[-1] in "'\"":
            continue
        handed = parse(f"A=1\nP={quote}{password}{quote}\nZ=2\n".encode())
        assert (handed.variables, handed.bad_lines) == ({"A": "1", "P": password, "Z": "2"}, [])


@pytest.mark.parametrize(
    "bad", [b"word", b"two words", b"=1", b"a/b+c=", b"N=a\0b", b"N=\xff", b"'open", b"1=1", b"N = 1"]
)
def test_a_bad_line_costs_only_itself(bad):
    handed = parse(b'A="1\n1"\n\n' + bad + b"\nB='2'\n")
    assert (handed.variables, handed.bad_lines) == ({"A": "1\n1", "B": "2"}, [4])


def test_a_quote_that_is_never_closed_takes_no_other_variable_with_it():
    assert parse(b'A="x\nB=2\nC="3"\n').variables == {"A": '"x', "B": "2", "C": "3"}
