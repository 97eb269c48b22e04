"""Reading and replacing files, with errors that a user can act on."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.worker import removal

T = TypeVar("T")
MEGABYTE = 1 << 20
_MOST_JSON_MEGABYTES = 512


class _Versioned(msgspec.Struct):
    version: int


def read_bytes(path: Path, most_megabytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = b"" if size > most_megabytes * MEGABYTE else file.read(most_megabytes * MEGABYTE + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "check the path and its permissions") from error
    if max(size, len(data)) > most_megabytes * MEGABYTE:
        raise UsageError(f"{path} is larger than the limit of {most_megabytes} MB", "check that it is the right file")
    return data


def read_text(path: Path, most_megabytes: int) -> str:
    try:
        return read_bytes(path, most_megabytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text (byte {error.start})", "save it as UTF-8") from error


def read_versioned(path: Path, kind: type[T], newest: int, foreign: str, remedy: str) -> T:
    """One of jr's JSON files. The version is read first, since a newer file may not fit `kind`."""
    data = read_bytes(path, _MOST_JSON_MEGABYTES).removeprefix(b"\xef\xbb\xbf")
    try:
        version = msgspec.json.decode(data, type=_Versioned).version
        if version > newest:
            upgrade = "upgrade jenkins-resilient, and use the same jr on every agent"
            raise UsageError(f"{path} has format {version}, from a newer jr", upgrade)
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is truncated or {foreign}: {error}", remedy) from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write under `path` into an error that names it."""
    try:
        yield
    except OSError as error:
        raise InfrastructureError(
            f"cannot write {path}: {error.strerror or error}", "free some space, or choose a place that is writable"
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that readers see the old one or the new one, never a part."""
    with writing(path):
        target = path.resolve()
        if target.exists() and not target.is_file():
            # Renaming over a device or a pipe would destroy it.
            with path.open("wb") as file:
                yield file
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            with draft.open("wb") as file:
                yield file
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def relative(path: Path | str, start: Path | str) -> str:
    """On Windows no relative path leads to another drive, so such a path stays whole."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return str(path)


def upwards(start: Path) -> Iterator[Path]:
    """This folder and those above it, as far as the top of its repository."""
    for folder in (start, *start.parents):
        yield folder
        if (folder / ".git").exists():
            return


def make_ignored_folder(folder: Path) -> None:
    """Create a folder that git ignores. One that exists already may be the user's, and is left as it is."""
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            folder.mkdir()
            (folder / ".gitignore").write_text("*\n")


def size_of(path: Path | str) -> int:
    """A missing file is empty."""
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def empty_file(path: Path | str) -> None:
    if size_of(path):
        os.truncate(path, 0)


def empty_folder(path: Path | str) -> None:
    """Leave an empty folder in this place of jr's own, whatever a test has made of it."""
    with suppress(OSError):
        if not (os.path.islink(path) or os.listdir(path)):
            return
    with writing(folder := Path(path)):
        removal.remove_tree(folder)
        folder.mkdir(exist_ok=True)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A folder that is removed afterwards, by a process of its own if jr is killed."""
    folder = Path(tempfile.mkdtemp(prefix="jr-"))
    argv = [sys.executable, "-I", "-S", removal.__file__, str(folder)]
    quiet = subprocess.DEVNULL
    try:
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True):
            yield folder
    finally:
        removal.remove_tree(folder)


def excerpt(path: Path, most_bytes: int, start: int = 0, end: int = sys.maxsize, whole_lines: bool = False) -> str:
    """The head and the tail of a file of any size, or of a part of it, as text. A missing file is empty."""
    try:
        with path.open("rb") as file:
            end = min(end, os.fstat(file.fileno()).st_size)
            file.seek(start)
            head = b""
            if (skipped := end - start - most_bytes) > 0:
                head = file.read(most_bytes // 4)
                file.seek(skipped, os.SEEK_CUR)
                if whole_lines:
                    # So that no secret is cut in two and missed by the mask.
                    head = head.rpartition(b"\n")[0]
                    file.readline(MEGABYTE)
                head += b"\n[... %d bytes left out ...]\n" % (file.tell() - start - len(head))
            return (head + file.read(max(0, end - file.tell()))).decode("utf-8-sig", "replace")
    except OSError:
        return ""
