"""Keeps secrets out of attempts' files. Text is masked; any other file would be spoiled by that, and is withheld."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from jenkins_resilient.store.artifacts.offers import LeftOut
from jenkins_resilient.store.files import MEGABYTE
from jenkins_resilient.store.masking import Masker

MOST_NESTING = 4  # With the two below, this bounds the time and the memory that an archive can cost.
MOST_UNPACKED_BYTES = 500 * MEGABYTE
MOST_MEMBERS = 20_000
_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}
_CLOSED_TO_US = (b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"\x04\x22\x4d\x18")
"""How files of zstd, 7-Zip, RAR and LZ4 start."""
_DAMAGED = (zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, OSError, ValueError)
_UNSEARCHED = "withheld: it cannot be searched for secrets, as "


def _is_text(data: bytes) -> bool:
    try:
        return "\0" not in data.decode()
    except UnicodeDecodeError:
        return False


def _members(data: bytes) -> Iterator[IO[bytes]]:
    """What is packed in it, if anything is."""
    source = io.BytesIO(data)
    if data.startswith(_CLOSED_TO_US):
        raise LeftOut(f"{_UNSEARCHED}jr cannot unpack its format")
    if unpack := next((unpack for start, unpack in _STREAMS.items() if data.startswith(start)), None):
        yield unpack(source)
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=source, mode="r:") as tar:
            yield from filter(None, (tar.extractfile(member) for member in tar if member.isfile()))
    elif data.startswith(b"PK\3\4") or zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            yield from map(archive.open, archive.infolist())


class _Search:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._bytes, self._members = MOST_UNPACKED_BYTES, MOST_MEMBERS

    def check(self, data: bytes, depth: int = 0) -> None:
        # Without its zeros, UTF-16 reads as ASCII does.
        if any(self._masker.data(form) != form for form in (data, data.replace(b"\0", b""))):
            raise LeftOut("withheld: it holds a secret")
        for member in () if _is_text(data) else _members(data):
            inner = member.read(self._bytes + 1)
            self._bytes -= len(inner)
            self._members -= 1
            if depth >= MOST_NESTING:
                raise LeftOut(f"{_UNSEARCHED}its archives are nested more than {MOST_NESTING} deep")
            if self._bytes < 0 or self._members < 0:
                limit = f"{MOST_UNPACKED_BYTES // MEGABYTE} MB or {MOST_MEMBERS:,} files"
                raise LeftOut(f"{_UNSEARCHED}it unpacks to more than {limit}")
            self.check(inner, depth + 1)


def screened(data: bytes, masker: Masker) -> bytes:
    """What may be published of a file. If that is nothing, it raises `LeftOut`."""
    if _is_text(data):
        return masker.data(data)
    if masker.knows_secrets:
        try:
            _Search(masker).check(data)
        except (*_DAMAGED, RuntimeError):  # The last is zipfile's word for a password, or an unknown method.
            raise LeftOut(f"{_UNSEARCHED}it is a damaged or encrypted archive") from None
    return data
