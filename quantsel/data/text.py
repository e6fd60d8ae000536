"""Unpack and decode a text file, refusing one that no table of prices could be."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
from pathlib import Path
from typing import Any

import webencodings

from quantsel.errors import DataError, unknown

_MIB = 2**20
_LONGEST_LINE, _LARGEST_JSON = 4 * _MIB, 256 * _MIB
# Prices pack to a tenth of their size or so.
_ALWAYS_UNPACKED, _MOST_PACKING = 64 * _MIB, 100
_MARKS = r",;|\t"
# An empty line, a few lines of titles, and a line of names above a whole number.
_EMPTY, _WORDS = rf'[ "{_MARKS}]*\r?\n', r"(?=.*[^\W\d]).*\n"
_NEXT_TABLE = re.compile(
    rf"\n{_EMPTY}(?P<titles>(?:{_EMPTY}|{_WORDS}){{0,6}}?)(?P<first>[^\d\n{_MARKS}]*)[{_MARKS}]"
    rf'{_WORDS}(?=[ "]*(?P<stamp>\d+)[ "]*[{_MARKS}])'
)


def _open_zip(path: Path, mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX/" not in n]
        if len(names) != 1:
            raise DataError(f"{path.name} must hold one file, not {len(names)}")
        return archive.open(names[0])


PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}


def read_utf8(path: Path, encoding: str, *, is_json: bool) -> bytes:
    """The file's text in UTF-8. A byte-order mark outranks `encoding`."""
    most = max(_ALWAYS_UNPACKED, _MOST_PACKING * path.stat().st_size)
    most = min(most, _LARGEST_JSON) if is_json else most
    fallback = webencodings.Encoding(encoding, codecs.lookup(encoding))
    data, line = io.BytesIO(), 0
    with PACKED.get(path.suffix.lower(), open)(path, "rb") as file:
        chunks = iter(lambda: file.read(_MIB // 16), b"")
        for text in webencodings.iter_decode(chunks, fallback, errors="strict")[0]:
            end = max(end := text.rfind("\n"), text.rfind("\r", end + 1))
            line = line + len(text) if end < 0 else len(text) - end
            if line > _LONGEST_LINE and not is_json:
                raise DataError(f"{path.name} has a line of over {_LONGEST_LINE // _MIB} MiB")
            data.write(text.encode())
            if data.tell() > most:
                remedy = "split it" if most == _LARGEST_JSON else "if it is sound, unpack it"
                raise DataError(f"{path.name} holds over {most // _MIB} MiB of text; {remedy}")
    return data.getvalue()


def stacked_table(data: bytes, name: str, wanted: object, notes: list[str]) -> bytes:
    """One of the tables that stand above each other in a file, as Kenneth French's do.

    A new page of the same table has new stamps of the same form, and so starts no other.
    """
    if not re.search(rf'[\r\n][ "]*\d{{4,8}}[ "]*[{_MARKS}]'.encode(), data[: _MIB // 16]):
        return data  # spare files with other stamps a search to their end
    text, starts = data.decode() if b"\n" in data else data.decode().replace("\r", "\n"), [0]
    for match in _NEXT_TABLE.finditer(text):
        last = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
        if not (above := re.match(rf'[ "]*(\d+)[ "]*[{_MARKS}]', last)):
            continue  # the first table, below its titles
        titled = re.search(r"\w", match["titles"]) and not match["first"].strip('" ')
        earlier = re.compile(rf'\n[ "]*{match["stamp"]}\b').search(text, starts[-1], match.start())
        if len(match["stamp"]) != len(above[1]) or (titled and earlier):
            starts.append(match.start() + 1)
    if len(starts) == 1:
        return data
    if (chosen := 0 if wanted is None else wanted) not in range(len(starts)):
        raise DataError(f"{name}: {unknown('sheet', wanted, range(len(starts)))}")
    assert isinstance(chosen, int)
    if wanted is None:
        notes.append(f"{name}: read the first of {len(starts)} tables; sheet chooses another")
    start, stop = [*starts, len(text)][chosen : chosen + 2]
    return text[start:stop].encode()
