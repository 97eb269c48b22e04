"""Makes a log readable wherever it is served. Jenkins sends it as plain text with no charset."""

import re
import shutil
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from pathlib import Path

from jenkins_resilient.store.clipping import COLOUR
from jenkins_resilient.store.files import replacing

_COLOUR = re.compile(COLOUR.encode())
_CUT_COLOUR = re.compile(rb"\x1b(\[[0-9;]*)?\Z")
_LONGEST_COLOUR = 64


def plain(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Without colours, and without the mark of a log that was saved before. Mask afterwards: this may join a secret."""
    held = b""
    for number, chunk in enumerate(chunks):
        data = held + (chunk if number else chunk.removeprefix(BOM_UTF8))
        cut = _CUT_COLOUR.search(data, max(0, len(data) - _LONGEST_COLOUR))
        end = cut.start() if cut else len(data)
        yield _COLOUR.sub(b"", data[:end])
        held = data[end:]
    yield held


def mark(log: Path) -> None:
    """Put in front the byte order mark that tells a browser it is UTF-8."""
    with replacing(log) as marked, log.open("rb") as unmarked:
        marked.write(BOM_UTF8)
        shutil.copyfileobj(unmarked, marked)
