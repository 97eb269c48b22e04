"""What is kept of an attempt's files, what is withheld, and what a later run removes."""

import bz2
import gzip
import io
import lzma
import os
import sys
import tarfile
import zipfile
from functools import partial
from random import Random

import pytest

from jenkins_resilient.model import Artifact, Attempt, Outcome
from jenkins_resilient.store import artifacts
from jenkins_resilient.store.artifacts import screening, written
from jenkins_resilient.store.artifacts.offers import LeftOut, Offer, delivered, offers_in
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.outputs import OutputFolder

SECRET = "s3cr3t-0123456789"
MASKER = Masker({"SHOP_TOKEN": SECRET})
FAILED, PASSED = Attempt(Outcome.FAILED, 1), Attempt(Outcome.PASSED, 1)


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner", data)
    return file.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("inner")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def offer(name, data=b"text"):
    return Offer(name, len(data), lambda: data)


@pytest.fixture
def out(tmp_path):
    with OutputFolder(tmp_path / "out", MASKER) as folder:
        yield folder


@pytest.mark.parametrize("seed", range(20))
def test_a_file_is_withheld_exactly_if_a_secret_is_packed_in_it(seed):
    random = Random(seed)
    encoding = random.choice(["utf-8", "utf-16"])
    clean, tainted = (f"sent {word}. ".encode(encoding) * 9 for word in ("nothing", SECRET))
    for pack in random.choices([zipped, tarred, gzip.compress, bz2.compress, lzma.compress], k=random.randint(1, 4)):
        clean, tainted = pack(clean), pack(tainted)
    assert screening.screened(clean, MASKER) == clean
    with pytest.raises(LeftOut, match="holds a secret"):
        screening.screened(tainted, MASKER)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (zipped(zipped(zipped(zipped(zipped(b"deep"))))), "nested"),
        (zipped(bytes(20_000)), "unpacks to more"),
        (zipped(b"cut short" * 9)[:-30], "damaged"),
        (b"\x28\xb5\x2f\xfd\0", "format"),
    ],
    ids=["nested", "large", "damaged", "zstd"],
)
def test_an_archive_that_cannot_be_searched_is_withheld_if_there_are_secrets(data, reason, monkeypatch):
    monkeypatch.setattr(screening, "MOST_UNPACKED_BYTES", 10_000)
    with pytest.raises(LeftOut, match=reason):
        screening.screened(data, MASKER)
    assert screening.screened(data, Masker({})) == data


def test_any_name_gets_a_path_of_its_own_inside_the_folder(out):
    random = Random(1)
    parts = ["..", ".", "/", "/", "a", "A", " ", "é", "\udcff", "\n", "#", "%2e", "\\", ":", "x" * 300]
    names = ["".join(random.choices(parts, k=random.randint(1, 5))) + ".txt" for _ in range(150)]
    files = out.artifacts.keep("::", 1, FAILED, [offer(name, b"%d" % n) for n, name in enumerate(names)]).files
    assert all(written.is_artifact(file.path) for file in files)
    assert [int((out.path / file.path).read_bytes()) for file in files] == list(range(150))


def test_links_and_pipes_are_named_but_never_read(out, tmp_path):
    (folder := tmp_path / "left").mkdir()
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")
    notes = [file.note for file in out.artifacts.keep("t", 1, FAILED, offers_in(folder)).files]
    assert notes == ["left out: it is not a plain file", "left out: it is a symbolic link"]


def test_each_limit_leaves_a_note_and_passes_leave_room_for_failures(tmp_path, monkeypatch):
    for name, value in {"MOST_FILES": 4, "MOST_FILE_BYTES": 6, "MOST_ATTEMPT_BYTES": 9, "MOST_RUN_BYTES": 20}.items():
        monkeypatch.setattr(artifacts, name, value)
    keep = OutputFolder(tmp_path, MASKER).artifacts.keep
    offers = [offer("a", b"too long"), *map(offer, "bcde")]
    limits = [[file.note.partition(" for ")[2] for file in keep("t", 1, each, offers).files] for each in (PASSED,) * 2]
    assert limits[0] == ["a file", "", "", "an attempt", "an attempt"]
    assert limits[1][1] == "a run's passes"
    assert keep("t", 3, FAILED, offers).files[1].path


def test_paths_from_another_machine_lead_nowhere_else(out, tmp_path):
    (shard := tmp_path / "shard/artifacts/t").mkdir(parents=True)
    (tmp_path / "key").write_text("mine")
    (shard / "link").symlink_to(tmp_path / "key")
    (shard / "good").write_text(SECRET)
    paths = ["../key", str(tmp_path / "key"), "artifacts/t/../../../key", "artifacts/t/link", "artifacts/t/gone"]
    listed = Attempt(Outcome.FAILED, 1, files=tuple(Artifact("../x", path) for path in [*paths, "artifacts/t/good"]))
    *bad, good = out.artifacts.carry("t", 1, listed, partial(delivered, tmp_path / "shard")).files
    assert all(file.note and not file.path for file in bad)
    assert written.is_artifact(good.path) and (out.path / good.path).read_text() == "****"


def test_a_spoiled_list_removes_nothing_outside_our_folders(tmp_path):
    (tmp_path / "out/artifacts").mkdir(parents=True)
    (tmp_path / "out/artifacts/link").symlink_to(tmp_path)
    for name in ("key", "out/key"):
        (tmp_path / name).touch()
    (tmp_path / "out/.jr-files").write_text(f"../key\nkey\nartifacts/../key\nartifacts/link/key\n{tmp_path}/key\n\0\n")
    with OutputFolder(tmp_path / "out", MASKER):
        assert (tmp_path / "key").exists() and (tmp_path / "out/key").exists()


def test_links_in_the_output_folder_are_neither_written_nor_removed_through(tmp_path):
    for name in ("out", "elsewhere"):
        (tmp_path / name).mkdir()
    (key := tmp_path / "elsewhere/key").write_text("artifacts/key\n")
    (tmp_path / "out/artifacts").symlink_to(key.parent)
    (tmp_path / "out/.jr-files").symlink_to(key)
    with OutputFolder(tmp_path / "out", MASKER) as out:
        assert "symbolic link" in out.artifacts.keep("t", 1, FAILED, [offer("x")]).files[0].note
    assert [path.read_text() for path in key.parent.iterdir()] == ["artifacts/key\n"]


@pytest.mark.parametrize("command", [(), ("--command", f"{sys.executable} {{}}")], ids=["pytest", "command"])
def test_a_folder_of_any_depth_gives_a_note_and_is_removed(project, tmp_path_factory, command):
    project.write(
        "test_it.py",
        """
        import os

        def test_it():
            home = os.getcwd()
            os.chdir(os.environ["JR_ARTIFACTS"])
            for _ in range(1500):
                os.mkdir("deep")
                os.chdir("deep")
            os.chdir(home)
            assert 0

        if __name__ == "__main__":
            test_it()
        """,
    )
    temporary = tmp_path_factory.mktemp("tmp")
    ran = project.jr("run", *command, "test_it.py", env={"TMPDIR": str(temporary)})
    (test,) = ran.results["tests"]
    assert (ran.status, list(temporary.iterdir())) == (1, [])
    assert all("20 levels" in attempt["files"][0]["note"] for attempt in test["attempts"])
