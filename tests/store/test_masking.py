import base64
import html
import json
import re
import shlex
import string
from itertools import pairwise
from pathlib import Path
from random import Random
from urllib.parse import quote, quote_plus, urlencode
from xml.sax.saxutils import escape, quoteattr

import pytest

from jenkins_resilient.store.masking import Masker


@pytest.mark.parametrize(
    "name", ["API_TOKEN", "db_password", "GIT_CREDS_PSW", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "SSHPASS", "DB_PW"]
)
def test_secret_looking_names_are_masked(name):
    assert Masker({name: "s3cr3t-value"}).text("a s3cr3t-value b") == "a **** b"


@pytest.mark.parametrize(
    "name", ["PWD", "PATH", "SSH_AUTH_SOCK", "GIT_AUTHOR_NAME", "TOKEN_FILE", "KEYBOARD", "BYPASS"]
)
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
        ("Blue7moon", "expected:<Blue[7]moon>", "expected:<****>"),
        ('red <fox> "den"', 'TestA/red_<fox>_"den" /tmp/TestAred_fox_den1', "TestA/**** /tmp/TestA****1"),
        ("r2D!", "Basic Ym90OnIyRCE=", "Basic Ym90On****="),
        ("Zq9wX8vU7tS6", "- 9wX8vU7tS6b", "- ****b"),
        ("abcdefghij0123456789ABCDEFGHIJ", "'abcdefghij01...89ABCDEFGHIJ'", "'****...****'"),
        ("https://hooks.example/T01/B02/xyz", "see https://docs.example", "see https://docs.example"),
    ],
)
def test_a_secret_is_found_beside_escapes_and_when_cut_short(secret, text, masked):
    assert Masker({"TOKEN": secret}).text(text) == masked


ALPHABETS = [
    string.ascii_letters + string.digits,
    string.hexdigits[:16],
    string.ascii_letters + string.digits + "+/",
    string.ascii_letters + string.digits + string.punctuation + " ",
    string.ascii_letters + "äß€漢'\"\\&< ",
]
ENCODINGS = [
    str,
    repr,
    ascii,
    quote,
    quote_plus,
    html.escape,
    escape,
    quoteattr,
    json.dumps,
    shlex.quote,
    lambda text: repr(text.encode()),
    lambda text: urlencode({"v": text}),
    lambda text: json.dumps(text, ensure_ascii=False),
]


def random_secrets(seed, count, shortest=6):
    random = Random(seed)
    for _ in range(count):
        middle = random.choices(random.choice(ALPHABETS), k=random.randint(shortest, 60) - 2)
        yield random, f"Q{''.join(middle)}7"


def test_a_secret_goes_whole_in_any_encoding_or_two_and_nothing_else_does():
    for random, secret in random_secrets(1, 60):
        masker = Masker({"DB_PASSWORD": secret})
        for inner in ENCODINGS:
            for outer in (str, random.choice(ENCODINGS)):
                before, _, after = re.split("(ZZZZ.*ZZZZ)", text := outer(inner(f"a ZZZZ{secret}ZZZZ b")))
                assert masker.text(text) == f"{before}ZZZZ****ZZZZ{after}", secret


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_a_secret_goes_from_base64_at_any_alignment(encode):
    for random, secret in random_secrets(2, 40):
        masker = Masker({"DB_PASSWORD": secret})
        for user in ("me:", "you:", "them:"):
            tail = random.choice(["", "\n", ":more"])
            left = masker.data(encode(f"{user}{secret}{tail}".encode())).replace(b"****", b"").rstrip(b"=")
            assert len(left) <= (len(user + tail) * 4 + 2) // 3 + 2, secret


def test_no_piece_of_a_secret_stays_where_a_value_is_cut_compared_or_made_a_folder_s_name():
    for random, secret in random_secrets(3, 100, shortest=20):
        mask, kept = Masker({"DB_PASSWORD": secret}).text, random.randint(4, 9)
        start = random.randrange(len(secret) - 10)
        assert mask(f"'{secret[:kept]}...{secret[-kept:]}'") == "'****...****'"
        assert mask(f"E     - {secret[start : start + 10]}\n") == "E     - ****\n"
        test = "test_" + "x" * random.randint(1, 20)
        folder = re.sub(r"\W", "_", f"{test}[{secret.encode('unicode_escape').decode()}]")[:30]
        assert re.fullmatch(rf"/tmp/{test}_\*{{4}}_?0?/a", mask(f"/tmp/{folder}0/a")), secret


def test_a_stream_is_masked_as_the_whole_is_wherever_its_chunks_end():
    for random, secret in random_secrets(4, 30):
        masker = Masker({"DB_PASSWORD": secret, "SHORT_LINES_SECRET": "ab1\ncd2\nef3"})
        lines = [random.choice(ENCODINGS)(secret) for _ in range(20)] + ["ab1\ncd2\nef3", "plain " * 50] * 20
        data = "\n".join(random.sample(lines, len(lines))).encode()
        cuts = [0, *sorted(random.sample(range(len(data)), 400)), len(data)]
        masked = b"".join(masker.stream(data[start:end] for start, end in pairwise(cuts)))
        assert (masked, masked.count(b"****")) == (masker.data(data), 40)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE", "postgres://app:%s@db:5432/shop"),
        ("DATABASE", "jdbc:mysql://db/shop?user=app&password=%s&ssl=true"),
        ("DATABASE", "jdbc:oracle:thin:app/%s@db:1521/shop"),
        ("DATABASE", "postgres://app@shop:%s@db/shop"),
        ("DATABASE", "app/%s@db:1521/shop"),
        ("PAYMENTS_KEY_LIVE", "%s"),
        ("SERVERS", "<server><id>shop</id><password>%s</password></server>"),
        ("IDENTITY", "-----BEGIN EC PRIVATE KEY-----\n%s\n-----END EC PRIVATE KEY-----"),
        ("DATABASE", "app:%s@tcp(db:3306)/shop"),
        ("DATABASE", "host=db password=%s dbname=shop"),
        ("DATABASE", "Server=db;Pwd=%s;User Id=app"),
        ("DATABASE", "Driver={x};PWD={%s};"),
        ("STORAGE", "AccountName=shop;AccountKey=%s;EndpointSuffix=example"),
        ("STORAGE", "https://shop.example/a?sv=2020&sig=%s"),
        ("ORIGIN", "https://%s@git.example/shop.git"),
        ("ORIGIN", "https://%s:x-oauth-basic@git.example/shop.git"),
        ("MAVEN_OPTS", "-Xmx1g -Ddb.password=%s -Dshop=1"),
        ("ARGUMENTS", "--user app --password %s --shop"),
        ("HEADERS", "Authorization: Bearer %s"),
        ("SETTINGS", '{"shop": [{"clientSecret": "%s"}]}'),
        ("SETTINGS", '{"url": "amqp://app:%s@shop"}'),
        ("APP_SECRETS", '{"name": "shop", "payments": "%s"}'),
        ("GIT_CREDS", "app:%s"),
        ("CHAT_WEBHOOK", "https://shop.example/services/T01/%s"),
    ],
)
def test_a_secret_inside_a_value_is_masked_on_its_own_and_the_rest_is_not(name, value):
    masker = Masker({name: value % "Vq3xLm9Tz0Kd4w"})
    assert masker.text("app shop db 5432 Vq3xLm9Tz0Kd4w") == "app shop db 5432 ****"


@pytest.mark.parametrize(
    ("value", "password"),
    [
        ("redis://:a/b@c#d@host/0", "a/b@c#d"),
        ("redis://:Otter7#x@host/0", "Otter7"),
        (base64.b64encode(b'{"password": "Tiger-Lily-88"}').decode(), "Tiger-Lily-88"),
        ("redis://:p%40ss%2Fw@host/0", "p@ss/w"),
        ("https://h/?password=two+words%21&a=b", "two words!"),
        ("Server=db;Password=two words&more;User Id=sa", "two words&more"),
        ('Server=db;Password="a;b""c";', 'a;b"c'),
        (json.dumps({"auths": {"h": {"auth": base64.b64encode(b"robot:Tiger-Lily-88").decode()}}}), "Tiger-Lily-88"),
    ],
)
def test_a_password_is_read_as_its_format_quotes_it(value, password):
    assert Masker({"SERVICE": value}).text(f"<{password}>") == "<****>"


@pytest.mark.parametrize("value", ["amqp://bot:k9@mq/", "Server=db;Password=k9;", "db --password 'k9'"])
def test_a_password_too_short_to_know_alone_is_masked_where_it_stands_in_its_value(value):
    mask = Masker({"SERVICE": value}).text
    assert ("k9" in mask(value), "k9" in mask(quote_plus(value)), mask("k9 db")) == (False, False, "k9 db")


def test_ordinary_text_and_ids_stay_as_they_are():
    environment = {
        "A_PASSWORD": "test_password_123",
        "B_PASSWORD": "MyPassword123!",
        "C_PASSWORD": "test-pass",
        "SECRET_KEY": "django-insecure-development-only",
        "APP_DSN": "postgres://postgres:Vq3xLm9Tz0Kd4w@localhost:5432/shop_test",
        "CLOUD_CREDENTIALS": json.dumps({"type": "service_account", "token_uri": "https://id.example/token"}, indent=8),
        "ORIGIN": "ssh://jenkins@git.example:2222/shop.git",
        "REGISTRY": "https://npm.example:4873/@shop/cart",
        "IMAGE": "library/postgres@sha256:41ab",
        "OPTIONS": "--sort-key=name --token-file /run/token auth=basic",
        **{f"TOKEN_{number}": secret for number, (_, secret) in enumerate(random_secrets(5, 20))},
    }
    text = """
        tests/test_password.py::test_password_reset[postgres-localhost:5432] LoginTest#testPasswordIsHashed
        tests/test_pass.py::test_pass /tmp/test_password_reset0/a Running test... service_account development
        https://id.example/token jenkins 4873/ name basic /run/token shop_test &quot;&gt;&lt; %22%3A%20%22
    """ + Path(json.__file__).read_text()
    assert Masker(environment).text(text) == text


def test_a_real_run_leaves_no_piece_of_a_secret_in_any_file_or_file_name(project):
    token, phrase = "Hn4Rb8Wc2Ys6Ue0Gi5Ko9Mq3Ta7Vd1Xf" * 2 + "Zj8Lp2", "purple 'monkey' dish&washer"
    project.write(
        "test_a.py",
        """
        import os, pytest
        @pytest.mark.parametrize("value", [os.environ["A_TOKEN"], os.environ["A_PASSPHRASE"]])
        class TestValue:
            def test_folder(self, value, tmp_path): raise OSError(tmp_path)
            def test_end(self, value): assert value == value[:-1] + "?"
            def test_start(self, value): assert "a" + value == "b" + value
            def test_nested(self, value): assert {"header": f"Bearer {value}".encode(), "z": "z" * 99} == {}
        """,
    )
    ran = project.jr("run", "--attempts", 1, env={"A_TOKEN": token, "A_PASSPHRASE": phrase})
    files = [file for file in [*ran.out.rglob("*"), *project.path.glob(".jr/*")] if file.is_file()]
    written = ran.text + "".join(file.name + file.read_text(errors="replace") for file in files)
    pieces = [token[start : start + 6] for start in range(len(token) - 5)] + ["purple", "monkey", "washe"]
    assert (list(ran.verdicts.values()), [piece for piece in pieces if piece in written]) == (["failed"] * 8, [])


@pytest.mark.parametrize("longer", ["hunter2abcTAIL", "hunter2abc and more", "HEADhunter2abc"])
@pytest.mark.parametrize("name", ["OTHER_TOKEN", "UNSUSPECTED"])
def test_a_value_that_overlaps_a_secret_is_masked_whole(name, longer):
    masker = Masker({"API_TOKEN": "hunter2abc", name: longer})
    assert masker.text(f"a {longer} b hunter2abc, c") == "a **** b ****, c"
    assert b"".join(masker.stream([f"a {longer} b\n".encode()])) == b"a **** b\n"


def test_a_path_or_an_address_stays_readable_around_its_secret():
    masker = Masker({"API_TOKEN": "hunter2abc", "WORKSPACE": "/work/hunter2abc/x", "URL": "http://host/hunter2abc"})
    assert masker.text("/work/hunter2abc/x http://host/hunter2abc") == "/work/****/x http://host/****"


def test_variables_that_the_settings_or_the_environment_name_are_secrets(project):
    project.write("jr.toml", 'secrets = ["LICENCE", "HANDED"]\nsetup = "echo HANDED=from-$((6*7))-setup >> $JR_ENV"')
    project.write(
        "test_it.py",
        """
        import os, pytest

        @pytest.mark.parametrize("value", [os.environ[name] for name in ("LICENCE", "SIGNING_FILE", "HANDED")])
        def test_it(value):
            raise Exception(value)
        """,
    )
    env = {"LICENCE": "quince-marmalade", "SIGNING_FILE": "walnut-bread", "JR_SECRETS": "OTHER, signing_file"}
    ran = project.jr("--debug", "run", "--attempts", "1", "--", "-k", "not quince-marmalade-x", env=env)
    written = [file.read_bytes() for file in project.path.rglob("*") if file.is_file()]
    assert (ran.status, ran.results["selection"]["args"]) == (1, ["-k", "not ****-x"])
    assert not re.search(rb"quince|walnut|42-setup", b"".join([*written, ran.text.encode()]))
    refused = project.jr("run", "--tier", "daily", "--target", "quince-marmalade", env=env)
    assert (refused.status, "quince" in refused.text) == (2, False)
