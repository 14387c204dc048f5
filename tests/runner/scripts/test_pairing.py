"""How a script's calls are named, and which of BASE's is set beside each of NEW's."""

import textwrap

import pytest
from helpers.harness import orchestrator
from helpers.repositories import COARSE, DO_BENCH, commit, verdicts, write

from orchestrator.protocol.cases import Point
from orchestrator.protocol.scripts import ScriptCall
from orchestrator.runner.sources.scripts import pairing

HEADER = f"import time\n{DO_BENCH}"
TRITON_HEADER = "import time\nfrom triton.testing import do_bench\n"


def call(name, shapes="", settings="", **labels):
    texts = {key: str(value) for key, value in labels.items()}
    own = {key: text for key, text in texts.items() if key != "repeat"}
    row_id, family = (
        "/".join(["g", name, *map("=".join, e.items()), "steady"]) for e in (texts, own)
    )
    label = texts.get("call", name)
    return ScriptCall(row_id, None, name, Point(labels, texts), 1, label, family, shapes, settings)


@pytest.mark.parametrize(
    ("base", "new", "is_same_script", "is_paired"),
    [
        (call("f", call="f_x", n=1), call("f", call="f_x_fast_True", n=1), False, True),
        (call("norm", call="norm_x"), call("norm_v2", call="norm_v2_x"), False, True),
        (call("norm", call="norm_x"), call("gelu", call="gelu_x"), False, False),
        (call("f", call="f_x", n=1), call("f", call="f_y", n=2), False, False),
        (call("f", "4x4", call="f_x"), call("f", "8x8", call="f_y"), False, False),
        (call("f", size=1), call("f", length=1), False, True),
        (call("f", line="ours 1.2.0"), call("f", line="ours 1.3.0rc1"), False, True),
        (call("lib-0.9"), call("lib-1.0"), False, True),
        (call("f", line="ours-v1"), call("f", line="ours-v2"), True, True),
        (call("f", model="llama-2"), call("f", model="llama-3"), False, False),
        (call("f", eps=0.1), call("f", eps=0.2), True, False),
        (call("gone"), call("fresh"), False, False),
        (call("norm", call="f_x"), call("wrapper", call="f_x"), True, True),
    ],
)
def test_an_edited_call_is_paired_only_with_its_former_self(base, new, is_same_script, is_paired):
    expected = {new.row_id: base.row_id} if is_paired else {}
    assert pairing.pair([base], [new], is_same_script) == expected


def test_calls_with_one_name_are_paired_by_what_they_hold():
    def family(*sizes):
        numbers = [{}, *({"repeat": number} for number in range(2, 9))]
        return [
            call("f", settings=size, **each) for size, each in zip(sizes, numbers, strict=False)
        ]

    base, new = family("a", "b"), family("c", "b", "a")
    assert pairing.pair(base, new, False) == {
        new[1].row_id: base[1].row_id,
        new[2].row_id: base[0].row_id,
    }
    assert len(pairing.pair(base, family("x", "y"), False)) == 2
    assert pairing.pair(base, family("x", "y", "z"), False) == {}


def test_every_kind_of_loop_value_names_its_row(tmp_path):
    source = """
        class Shape:
            def __init__(self, **fields):
                vars(self).update(fields, calls=0)

            def run(self):
                self.calls += 1

        for model in ("org/model", "x" * 60):
            do_bench(print)
        shapes = [Shape(name="small"), Shape(rows=2)]
        for shape in shapes * 2:
            shape.run()
            do_bench(print)
        for step in (lambda: time.time(),):
            do_bench(print)
        for name, step in {"named": lambda: 0}.items():
            do_bench(print)
    """
    write(tmp_path, {"bench.py": HEADER + textwrap.dedent(source)})
    listed = orchestrator("list", "--script", "bench.py", cwd=tmp_path).stdout.split()
    assert [each.removeprefix("bench/print/").removesuffix("/steady") for each in listed] == [
        "model=org%2Fmodel",
        f"model={'x' * 39}-84fef14c",
        "shape=small",
        "shape=Shape-rows-2+calls-1",
        "shape=small/call=2",
        "shape=Shape-rows-2+calls-1/call=2",
        "step=time.time",
        "name=named",
    ]


@pytest.mark.slow
def test_a_model_in_front_and_an_edited_lambda_hide_no_slowdown(tmp_path):
    def script(naps, argument):
        loop = f"for model in NAPS:\n    do_bench(lambda: time.sleep({argument}))\n"
        return f"{HEADER}NAPS = {naps}\n{loop}"

    commit(tmp_path, {"bench.py": script({"a/one": 0.001, "a/two": 0.008}, "NAPS[model]")})
    edited = script({"a/new": 0.02, "a/one": 0.006, "a/two": 0.008}, "float(NAPS[model])")
    write(tmp_path, {"bench.py": edited})
    rows, _ = verdicts("ab", "HEAD", "--script", "bench.py", *COARSE, cwd=tmp_path, expect=1)
    assert [row["verdict"] for row in rows.values()] == ["added", "regressed", "unchanged"]


def test_a_row_that_the_script_swallows_fails_with_the_exception(tmp_path):
    source = """
        import library
        for length in (1, 2):
            try:
                library.scan(length)
                do_bench(print)
            except ValueError:
                pass
    """
    library = "def scan(length):\n    if length > {}:\n        raise ValueError('too long')\n"
    commit(
        tmp_path, {"bench.py": HEADER + textwrap.dedent(source), "library.py": library.format(2)}
    )
    write(tmp_path, {"library.py": library.format(1)})
    flags = ("--script", "bench.py", "--budget", "0.01", "--threshold", "1000")
    said = orchestrator("ab", "HEAD", *flags, cwd=tmp_path, expect=3).stderr
    assert "length=2" in said and "ValueError: too long" in said and 'library.py", line 3' in said


@pytest.mark.parametrize("start", ["fork", "spawn", "subprocess"])
def test_a_timer_in_a_child_process_is_not_lost_without_a_word(tmp_path, start):
    source = f"""
        import contextlib, multiprocessing, subprocess, sys

        def child():
            with contextlib.suppress(AssertionError):  # which comes before Triton's loads torch
                do_bench(dict, return_mode="unknown")

        if sys.argv[1:]:
            child()
        elif __name__ == "__main__":
            if {start == "subprocess"}:
                subprocess.run([sys.executable, __file__, "child"], check=True)
            else:
                process = multiprocessing.get_context({start!r}).Process(target=child)
                process.start(), process.join()
            do_bench(list)
    """
    write(tmp_path, {"bench.py": TRITON_HEADER + textwrap.dedent(source)})
    done = orchestrator("list", "--script", "bench.py", cwd=tmp_path)
    assert done.stdout == "bench/list/steady\n"
    assert "calls a timer in a child process, at bench.py:8" in done.stderr


@pytest.mark.gpu
def test_sides_that_fill_the_card_get_the_same_sweep_and_their_results_are_compared(tmp_path):
    source = """
        import torch, library

        free = torch.cuda.mem_get_info()[0]
        ballast = torch.empty(int(0.7 * free), dtype=torch.uint8, device="cuda")
        library.scale(torch.ones(2**20, device="cuda"))
        rows = (torch.cuda.max_memory_allocated() - ballast.nbytes) // 2**20
        for size, function in ((rows, library.scale), (2**23, library.wrong)):
            x = torch.randn(size, device="cuda")
            do_bench(lambda: function(x))
    """
    library = "def scale(x):\n    return {}\n\ndef wrong(x):\n    return x * {}\n"
    files = {"bench.py": TRITON_HEADER + textwrap.dedent(source)}
    commit(tmp_path, files | {"library.py": library.format("x.clone().clone() * 2 + x * 0", 2)})
    write(tmp_path, {"library.py": library.format("x * 2", 3)})
    rows, done = verdicts("ab", "HEAD", "--script", "bench.py", cwd=tmp_path, expect=3)
    assert "one after the other" in done.stderr
    scaled, wrong = rows.values()
    assert scaled["verdict"] == "improved" and wrong["fails"]
    assert "with BASE's output as the reference" in done.stderr


def test_with_no_gpu_a_script_can_size_its_sweep_by_the_stand_ins_memory(tmp_path):
    source = """
        import torch

        x = torch.ones(8, device="cuda")
        for fits in [torch.cuda.mem_get_info()[0] // torch.cuda.max_memory_allocated()]:
            do_bench(lambda: x.neg())
    """
    write(tmp_path, {"bench.py": TRITON_HEADER + textwrap.dedent(source)})
    done = orchestrator("list", "--device", "cpu", "--script", "bench.py", cwd=tmp_path)
    assert "/fits=1280/" in done.stdout  # an H100's 80 GiB over the fixed peak of 64 MiB
