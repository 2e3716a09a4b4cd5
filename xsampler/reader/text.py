"""The text of a file, whatever it was saved as."""

from __future__ import annotations

import codecs
import contextlib
import re
import unicodedata

_OTHER_KINDS = (
    (b"PK\x03\x04", "a workbook or an archive. Save the labels as CSV, or with np.save"),
    (b"\xd0\xcf\x11\xe0", "a workbook. Save the sheet as CSV"),
    (b"\x1f\x8b", "compressed. Unpack it first"),
)
UNDECODED = re.compile("[\udc80-\udcff]")


def decoded(data: bytes, encoding: str | None) -> tuple[str, bool]:
    """Text with "\\n" between lines, and whether its encoding is in doubt.

    Bytes of an unknown encoding stay as `UNDECODED`, since they do no harm in a path.
    """
    for magic, kind in _OTHER_KINDS:
        if data.startswith(magic):
            raise ValueError(f"it is {kind}.")
    try:
        encoding = encoding or _wide_encoding(data)
        text, doubtful = (data.decode(encoding), False) if encoding else _narrow_text(data)
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not known. Pass one such as 'utf-8' or 'gb18030'.") from None
    except UnicodeError as error:
        raise ValueError(f"it is not {encoding} ({error}). Pass the encoding that it was saved in.") from None
    text = text.rstrip("\x1a")  # DOS's end of file
    if "\0" in text:
        raise ValueError("it holds NUL bytes, so it is damaged or no text. Pass CSV, TSV, a list of labels or .npy.")
    # Files joined end to end have a byte-order mark in the middle; Python's csv on Windows writes "\r\r\n".
    text = re.sub("\r\r*\n", "\n", text.replace("\ufeff", "").replace("\r\n", "\n")).replace("\r", "\n")
    return unicodedata.normalize("NFC", text), doubtful


def _wide_encoding(data: bytes) -> str | None:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = data[:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) > max(4 * min(even, odd), len(data[:4096]) // 16):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _narrow_text(data: bytes) -> tuple[str, bool]:
    with contextlib.suppress(UnicodeError):
        return data.decode("utf-8"), False
    with contextlib.suppress(UnicodeError):
        # Western text often passes for GB18030 too, but then as rare characters, outside the everyday set GB2312.
        text = data.decode("gb18030")
        foreign = re.sub("[\0-\x7f]+", "", text)
        if text.encode("gb2312", "replace").count(b"?") - text.count("?") <= len(foreign) // 4:
            # Korean and Big5 text can pass too. Their everyday characters begin with a byte below 0xC9, and
            # about 40% of the everyday characters of GB2312 do not.
            leads = foreign[:10000].encode("gb18030")[::2]
            return text, 4 * sum(0xC9 <= byte <= 0xD7 for byte in leads) <= len(leads)
    return data.decode("utf-8", "surrogateescape"), False
