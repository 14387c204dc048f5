"""Says what a file is instead, when another tool has left it in a form that is not read."""

import re
from pathlib import Path

from orchestrator.errors import UsageError

CONFLICT_MARKERS = (b"<<<<<<<", b">>>>>>>")
CONFLICT = "it has git's merge conflict markers. Resolve the conflict first."

_NOT_PLAIN_TEXT = {
    rb"\x1f\x8b": "it is compressed with gzip. Unpack it with gunzip.",
    rb"BZh[1-9]1AY": "it is compressed with bzip2. Unpack it with bunzip2.",
    rb"\xfd7zXZ": "it is compressed with xz. Unpack it with unxz.",
    rb"\x28\xb5\x2f\xfd": "it is compressed with zstd. Unpack it with unzstd.",
    rb"PK\x03\x04": "it is a zip archive or a workbook. Unpack it, or save it as text.",
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "it is in UTF-32. Save it in UTF-8.",
    rb"\xff\xfe|\xfe\xff|\0?(?:[^\0]\0){4}": "it is in UTF-16. Save it in UTF-8.",
    rb"version https://git-lfs": "it is a Git LFS pointer. Fetch the file with `git lfs pull`.",
}
_NOT_JSON_LINES = {
    rb"(?:<{7}|={7}|\|{7}|>{7})(?:\s|$)": CONFLICT,
    rb'\s*"[^"]*"\s*:': (
        "a row is spread over several lines, as jq's pretty printing leaves it. "
        "`jq -c .` puts each row back on one line."
    ),
    rb"\s*\[\s*(?:\{|$)": (
        "it is a JSON array, and a results file has one row a line. "
        "Convert it with `jq -c '.[]'`, or give pandas lines=True."
    ),
    rb'\s*\{\s*(?:"\w+"\s*:\s*\{\s*"\d+"|"\d+"\s*:\s*\{|"columns"\s*:|"schema"\s*:)': (
        "it is a table as pandas writes one by default. "
        'Write it with to_json(orient="records", lines=True).'
    ),
    rb'"?id"?[,;\t]': "it is a CSV. Turn it into a results file with the import command.",
}
COMPRESSED_SUFFIXES = {".gz", ".gzip", ".tgz", ".bz2", ".xz", ".zst", ".zip"}


def why_not_plain_text(start: bytes) -> str | None:
    return _first_match(_NOT_PLAIN_TEXT, start)


def why_not_json_lines(line: bytes) -> str | None:
    return _first_match(_NOT_PLAIN_TEXT | _NOT_JSON_LINES, line.removeprefix(b"\xef\xbb\xbf"))


def refuse_compressed_name(path: Path) -> None:
    """Refuses a name such as .gz, which other tools would trust though the text is plain."""
    if path.suffix.lower() in COMPRESSED_SUFFIXES:
        raise UsageError(
            f"will not write {path}: its name says that it is compressed, and the output is plain "
            f"text. Leave out {path.suffix}, and compress the file afterwards."
        )


def _first_match(causes: dict[bytes, str], content: bytes) -> str | None:
    return next((cause for pattern, cause in causes.items() if re.match(pattern, content)), None)
