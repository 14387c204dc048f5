"""Tells from a file's name what part it plays in a build.

A file that is wrongly left out of these tables could hide a change, so they err on the wide side.
"""

import re
from pathlib import Path

TRANSLATION_UNITS = {".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".hip"}
HEADERS = {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp", ".def"}
DOCUMENTS = {".md", ".rst", ".pyi", ".html", ".png", ".svg", ".log"}

_OTHER_LANGUAGES = {".pyx", ".pxd", ".pxi", ".rs", ".f", ".f90", ".s", ".asm", ".zig", ".go"}
_OTHER_LANGUAGES |= {".ptx", ".cl", ".ll", ".mlir", ".td", ".ispc", ".i"}
_COMPILED = TRANSLATION_UNITS | HEADERS | _OTHER_LANGUAGES
_TEMPLATES = {".in", ".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".template", ".proto", ".fbs"}
_BUILD_SCRIPT = re.compile(
    r"(GNU)?[Mm]akefile|CMakeLists\.txt|meson(\.build|\.options|_options\.txt)|BUILD|configure"
    r"|Cargo\.(toml|lock)|setup\.cfg|pyproject\.toml|.*\.(mk|cmake|bazel|bzl|ninja)"
    r"|(.*_)?(setup|build|compile|make|(code)?gen|generate|generator)(_.*)?\.(py|sh)"
)
_BINARY_SUFFIX = re.compile(r"\.(so|cubin|fatbin|hsaco)(\.|$)")


def is_binary(file: Path) -> bool:
    return bool(_BINARY_SUFFIX.search(file.name))


def is_compiled_source(file: Path) -> bool:
    return file.suffix.lower() in _COMPILED


def is_build_script(file: Path) -> bool:
    return bool(_BUILD_SCRIPT.fullmatch(file.name))


def is_template(file: Path) -> bool:
    """Whether a source is generated from it. MANIFEST.in and requirements.in only look so."""
    return file.suffix in _TEMPLATES and not file.name.startswith(("MANIFEST", "requ"))


def stem(file: Path) -> str:
    """Gives "fast" for each of _fast.cpython-311.so, libfast.so.1, fast.c and fast.c.in."""
    name = file.name.partition(".")[0]
    return (name.removeprefix("lib") if is_binary(file) else name).strip("_")
