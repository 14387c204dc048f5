"""Which rows each kind of edit selects. A real run leaves the record, and the analysis is pure."""

import hashlib
import textwrap

import pytest
from helpers.harness import orchestrator
from helpers.repositories import commit

from ci.measure.affected_edits.trial import try_edits
from orchestrator.analysis.reach.change import Change
from orchestrator.analysis.reach.versions import Contents, Version
from orchestrator.workflows.affected.records import Records, read

PLAIN = {
    "lib/__init__.py": """
        from lib import plugins
        from lib.first import add
        from lib.second import Scale, multiply
        from lib.starred import *
    """,
    "lib/sizes.py": """
        import os

        WIDTH = 4 if os.getpid() else 8
        DOUBLE = 2 * WIDTH
        HEIGHT = 5
        DEPTH = 6
        SPARE = 7
    """,
    "lib/first.py": '''
        """Adds."""
        import functools
        import threading

        from lib.sizes import DOUBLE

        def logged(function):
            @functools.wraps(function)
            def wrapper(*arguments):
                return function(*arguments)
            return wrapper

        def add(x, step=1):
            return small(x) + step if x < 100 else large(x)

        def small(x):
            return x + DOUBLE

        def large(x):
            return x + 1000

        @functools.cache
        def table():
            return entry()

        def entry():
            return 11

        def look_up():
            return table()

        def in_a_thread():
            thread = threading.Thread(target=threads_work)
            thread.start()
            thread.join()

        def threads_work():
            return 12

        def unused():
            return 13
    ''',
    "lib/second.py": """
        from lib import sizes
        from lib.first import logged

        @logged
        def multiply(x):
            return x * sizes.HEIGHT

        class Base:
            offset = 21

            def shift(self):
                return 22

        class Scale(Base):
            def __call__(self, x):
                return x + self.offset + self.shift()

            def never(self):
                return 23
    """,
    "lib/plugins.py": """
        REGISTRY = {}

        def register(name):
            def keep(function):
                REGISTRY[name] = function
                return function
            return keep

        @register("left")
        def one():
            return 31

        @register("right")
        def other():
            return 32

        GAIN = 33

        class Kind:
            def __init_subclass__(cls):
                REGISTRY[cls.__name__.lower()] = cls

        class Loud(Kind):
            gain = GAIN
    """,
    "lib/starred.py": "LIMIT = 41\n",
    "lib/late.py": "def late():\n    return 51\n",
    "lib/aside.py": "def aside():\n    return 61\n",
    "lib/words.md": "one two\n",
    "README.md": "Read me.\n",
    "benchgroups/g.py": """
        import pathlib

        import lib
        from lib import first, sizes
        from orchestrator import benchmark

        @benchmark(params={"x": [1, 500]})
        def adding(b, x):
            b.timed(lambda: lib.add(x))

        @benchmark
        def multiplying(b):
            b.timed(lambda: lib.multiply(2))

        @benchmark
        def scaling(b):
            scale = lib.Scale()
            b.timed(lambda: scale(lib.LIMIT))

        @benchmark(params={"n": [1, 2]})
        def cached(b, n):
            b.timed(first.look_up)

        @benchmark
        def threaded(b):
            b.timed(first.in_a_thread)

        @benchmark(params={"name": ["left", "right"]})
        def registered(b, name):
            b.timed(lib.plugins.REGISTRY[name])

        @benchmark
        def by_text(b):
            depth = getattr(sizes, "".join(["DEP", "TH"]))
            b.timed(lambda: depth)

        @benchmark
        def reading(b):
            from lib.late import late

            text = pathlib.Path(lib.__file__).with_name("words.md").read_text()
            b.timed(lambda: late() + len(text))
    """,
}
EVERY = "every row"
PLAIN_EDITS = [
    # A function that runs as Python counts only where it ran.
    ("lib/first.py", "x + DOUBLE", "x - DOUBLE", "adding/x=1"),
    ("lib/first.py", "x + 1000", "x + 1001", "adding/x=500"),
    ("lib/first.py", "step=1", "step=2", "adding/x=1 adding/x=500"),
    ("lib/first.py", "return 13", "return 14", ""),
    ("lib/first.py", "return 12", "return 14", "threaded"),
    ("lib/first.py", "return 11", "return 14", "cached/n=1 cached/n=2"),
    ("lib/first.py", "@functools.cache\n", "", "cached/n=1 cached/n=2"),
    ("lib/first.py", '"""Adds."""', '"""Sums."""  # of numbers', ""),
    ("lib/late.py", "51", "52", "reading"),
    ("lib/aside.py", "61", "62", ""),
    ("benchgroups/g.py", "multiply(2)", "multiply(3)", "multiplying"),
    # Constants are followed through other constants, modules, `import *` and getattr.
    ("lib/sizes.py", "WIDTH = 4", "WIDTH = 3", "adding/x=1 by_text"),
    ("lib/sizes.py", "getpid", "getppid", EVERY),
    ("lib/sizes.py", "HEIGHT = 5", "HEIGHT = 3", "multiplying by_text"),
    ("lib/sizes.py", "DEPTH = 6", "DEPTH = 3", "by_text"),
    ("lib/first.py", "import DOUBLE", "import SPARE as DOUBLE", "adding/x=1"),
    ("lib/first.py", "def unused", "DOUBLE = 3\ndef unused", "adding/x=1"),
    # Classes.
    ("lib/second.py", "offset = 21", "offset = 20", "scaling"),
    ("lib/second.py", "return 22", "return 20", "scaling"),
    ("lib/second.py", "def never", "def shift", "scaling"),
    ("lib/second.py", "return 23", "return 20", ""),
    ("lib/second.py", "@logged\n", "", "multiplying"),
    ("lib/starred.py", "41", "42", "scaling"),
    # A registry that is filled on import.
    ("lib/plugins.py", "return 31", "return 30", "registered/name=left"),
    ("lib/plugins.py", '@register("right")', '@register("left")', EVERY),
    ("lib/plugins.py", "REGISTRY[name] =", "REGISTRY[name[:]] =", EVERY),
    ("lib/plugins.py", "GAIN = 33", "GAIN = 30", EVERY),
    # Anything else that an import does.
    ("lib/first.py", "def unused", "threading.stack_size(2**20)\ndef unused", EVERY),
    ("lib/first.py", "import threading", "import threading, lib.aside", EVERY),
    ("lib/first.py", "import threading", "import threading, math", ""),
    ("lib/first.py", "return 13", "return (", EVERY),
    ("lib/first.py", "return 13", "break", EVERY),
    ("lib/__init__.py", "from lib import plugins\n", "", EVERY),
    ("lib/starred.py", "LIMIT = 41\n", None, EVERY),
    ("lib/unknown.py", None, "def new():\n    return 1\n", ""),
    ("threading.py", None, "", EVERY),
    # Other files.
    ("README.md", "Read me", "Do read me", ""),
    ("docs/notes.txt", None, "", ""),
    ("docs/requirements.txt", None, "", EVERY),
    ("lib/words.md", "two", "three", "reading"),
    ("lib/table.json", None, "{}", EVERY),
    ("requirements.txt", None, "torch", EVERY),
    ("setup.py", None, "", EVERY),
    ("csrc/kernel.cu", None, "", ""),
]

WITH_TORCH = {
    "kernels.py": """
        import torch
        import triton
        import triton.language as tl

        SCALE = tl.constexpr(2)
        CONFIGS = [triton.Config({}, num_warps=1), triton.Config({}, num_warps=2)]

        @triton.jit
        def scaled(x):
            return x * SCALE

        @triton.jit
        def narrow(x, out):
            tl.store(out + tl.arange(0, 16), scaled(tl.load(x + tl.arange(0, 16))))

        @triton.autotune(CONFIGS, key=[])
        @triton.jit
        def wide(x, out):
            tl.store(out + tl.arange(0, 32), 2 * tl.load(x + tl.arange(0, 32)))

        @triton.jit
        def by_name(x, out):
            tl.store(out, tl.load(x) + 71)

        def double(x):
            out = torch.empty_like(x)
            if len(x) == 16:
                narrow[(1,)](x, out)
            else:
                wide[(1,)](x, out)
            return out

        def expected(x):
            return x + x

        def inlined(x):
            return x + 72

        def scripted(x):
            return x + 73

        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x * x

            @staticmethod
            def backward(ctx, gradient):
                return gradient * 74
    """,
    "benchgroups/g.py": """
        import torch
        from kernels import Square, double, expected, inlined, scripted
        from orchestrator import benchmark

        @benchmark(params={"n": [16, 32]})
        def doubling(b, n):
            x = b.randn(n)
            b.timed(lambda: double(x))
            b.reference(lambda: expected(x))

        @benchmark(params={"n": [1, 2]})
        def named(b, n):
            x, out = b.randn(1), torch.empty(1)
            kernel = double.__globals__["_".join(["by", "name"])]
            b.timed(lambda: kernel[(1,)](x, out) and None)

        @benchmark
        def compiled(b):
            x, call = b.randn(4), torch.compile(lambda x: inlined(x), backend="eager")
            b.timed(lambda: call(x))

        @benchmark
        def torch_script(b):
            x, call = b.randn(4), torch.jit.script(scripted)
            b.timed(lambda: call(x))

        @benchmark(params={"mode": ["forward", "full"]})
        def squaring(b, mode):
            x = b.randn(4).requires_grad_()
            if mode == "forward":
                b.timed(lambda: Square.apply(x).detach())
            else:
                b.timed(lambda: torch.autograd.grad(Square.apply(x).sum(), x))
    """,
}
TORCH_EDITS = [
    ("x * SCALE", "x + SCALE", "doubling/n=16"),
    ("constexpr(2)", "constexpr(3)", "doubling/n=16"),
    ("2 * tl.load", "3 * tl.load", "doubling/n=32"),
    ("num_warps=2", "num_warps=4", "doubling/n=16 doubling/n=32"),
    ("x + x", "x - x", "doubling/n=16 doubling/n=32"),  # only the interpreter's process runs it
    ("+ 71", "+ 70", "named/n=1 named/n=2"),  # the second launches what the first compiled
    ("+ 72", "+ 70", "compiled"),
    ("+ 73", "+ 70", "torch_script"),
    ("* 74", "* 70", "squaring/mode=full"),
]


class Recorded:
    def __init__(self, folder, files, *flags):
        self.files = {name: textwrap.dedent(text).lstrip() for name, text in files.items()}
        commit(folder, self.files)
        orchestrator("run", "--quick", "--cache", ".kept", *flags, cwd=folder)
        (file,) = folder.glob(".kept/reach/*")
        (record,) = read(file)
        assert Records([file.parent]).of(record.source) == [record]
        self.traces = {
            "/".join(name.split("/")[1:-1]): record.traces[place]
            for name, place in record.rows.items()
        }

    def change(self, file, old, new):
        assert old is None or self.files[file].count(old) == 1
        text = new if None in (old, new) else self.files[file].replace(old, new)
        sources = {}

        def version(files):
            texts = {name: each.encode() for name, each in files.items() if each is not None}
            blobs = {name: hashlib.sha1(each).hexdigest() for name, each in texts.items()}
            sources.update({blobs[name]: texts[name] for name in texts})
            return Version(blobs, Contents(lambda ids: {each: sources[each] for each in ids}))

        return Change(version(self.files), version(self.files | {file: text}))

    def selected_by(self, *edit):
        change = self.change(*edit)
        found = {name for name, trace in self.traces.items() if change.reason_to_measure(trace)}
        return {EVERY} if found == self.traces.keys() else found


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return Recorded(tmp_path_factory.mktemp("plain"), PLAIN, "--device", "cpu")


@pytest.fixture(scope="module")
def with_torch(tmp_path_factory):
    return Recorded(tmp_path_factory.mktemp("torch"), WITH_TORCH, "--device", "cpu")


def rows(text):
    return {text} if text == EVERY else set(text.split())


@pytest.mark.parametrize(("file", "old", "new", "expected"), PLAIN_EDITS)
def test_an_edit_selects_the_rows_that_it_reaches_and_no_others(plain, file, old, new, expected):
    assert plain.selected_by(file, old, new) == rows(expected)


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new", "expected"), TORCH_EDITS)
def test_so_does_an_edit_of_code_that_never_runs_as_python(with_torch, old, new, expected):
    assert with_torch.selected_by("kernels.py", old, new) == rows(expected)


@pytest.mark.gpu
def test_a_gpu_s_launches_and_its_backward_thread_are_recorded(tmp_path):
    files = {name: text.replace("empty(1)", "empty(1).cuda()") for name, text in WITH_TORCH.items()}
    recorded = Recorded(tmp_path, files, "--device", "cuda")
    for old, new, expected in TORCH_EDITS:
        assert recorded.selected_by("kernels.py", old, new) == rows(expected)


def test_only_a_document_that_no_code_names_needs_no_record(plain):
    assert plain.change("README.md", "Read", "Skim").is_only_to_documents
    assert plain.change("lib/sizes.py", "= 7", "=   7  # spare").is_only_to_documents
    assert not plain.change("lib/words.md", "two", "three").is_only_to_documents
    assert not plain.change("lib/sizes.py", "= 7", "= 8").is_only_to_documents


@pytest.mark.parametrize(
    ("old", "new", "is_tried"),
    [
        ("return 13", "return missing", False),
        ("def unused()", "def unused(x=1)", False),
        ("def unused()", "def unused(x=missing)", True),
        ("def unused()", "def renamed()", True),
        ("import threading", "from threading import Missing\nimport threading", True),
    ],
)
def test_an_edit_that_could_break_an_import_has_that_import_tried(plain, old, new, is_tried):
    change = plain.change("lib/first.py", old, new)
    assert bool(change.may_break_import_of(plain.traces["scaling"])) == is_tried


def test_changed_functions_that_no_row_runs_are_listed(plain):
    def unreached(*edit):
        return plain.change(*edit).unreached([], plain.traces.values())

    assert unreached("lib/second.py", "return 23", "return 20") == [
        ("lib/second.py", "Scale.never")
    ]
    assert unreached("lib/second.py", "return 22", "return 20") == []
    assert unreached("tests/test_it.py", None, "def test(): pass") == []


@pytest.mark.slow
def test_random_edits_of_liger_select_every_row_that_they_change(tmp_path):
    results = list(try_edits(tmp_path, ["softmax", "relu_squared"], count=20, seed=1))
    assert [each for each in results if each.changed - each.selected] == []
    assert sum(bool(each.changed) for each in results) >= 5
    assert sum(len(each.selected) < 2 for each in results) >= 5
