"""Which native libraries a call runs, as either of two files of /proc tells it."""

import ctypes
import mmap
import subprocess

import pytest

from orchestrator.worker.counters import mapped_libraries


@pytest.fixture(params=["pagemap", "smaps"])
def libraries(request, tmp_path, monkeypatch):
    """Gives two loaded libraries, each with a function that has been called, and their code."""
    if request.param == "smaps":
        monkeypatch.setattr(mapped_libraries, "_PAGEMAP", str(tmp_path / "absent"))
    files = [str(tmp_path / f"lib{number}.so") for number in range(2)]
    for file in files:
        build = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", file]
        subprocess.run(build, input="int answer(void) { return 42; }", text=True, check=True)
    functions = [ctypes.CDLL(each).answer for each in files]
    assert [each() for each in functions] == [42, 42]
    return functions, [
        each for file in files for each in mapped_libraries.code() if each.file == file
    ]


@pytest.mark.parametrize("called", [[], [0], [1], [0, 1]])
def test_only_the_libraries_that_ran_are_noted(libraries, called):
    functions, code = libraries
    with mapped_libraries.noting_which_run(code) as ran:
        for number in called:
            functions[number]()
    assert ran == [code[number] for number in called]


def test_code_that_was_patched_in_memory_keeps_its_patch_and_may_have_run(libraries):
    (patched, _), code = libraries
    place = ctypes.c_void_p(code[0].start), ctypes.c_size_t(code[0].end - code[0].start)
    last_byte, libc = ctypes.c_ubyte.from_address(code[0].end - 1), ctypes.CDLL(None)
    assert not libc.mprotect(*place, mmap.PROT_READ | mmap.PROT_WRITE)
    last_byte.value = 0xAB
    assert not libc.mprotect(*place, mmap.PROT_READ | mmap.PROT_EXEC)
    with mapped_libraries.noting_which_run(code) as ran:
        pass
    assert (ran, last_byte.value, patched()) == ([code[0]], 0xAB, 42)
