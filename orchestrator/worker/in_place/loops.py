"""Reads a program's source for its loops and its readings of clocks, and puts hooks into it.

It tells a loop that repeats its work from one that sweeps over cases. So that the observer sees
each repeat, a file is compiled again with the iterable of each repeating `for` passed through a
hook. A `while` becomes such a `for` first.
"""

import ast
import functools
import re
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from orchestrator.worker.scripts import waived_asserts
from orchestrator.worker.scripts.source_tree import name_of, nodes

# The globals that the recompiled code uses. `program` defines them.
LOOP_HOOK = "__orchestrator_loop__"  # wraps the iterable of a repeating loop
STATEMENT_HOOK = "__orchestrator_statement__"  # runs before a top-level statement
DATE_HOOK = "__orchestrator_date__"  # wraps a `datetime.now()` that measures a duration
FOREVER = "__orchestrator_forever__"  # an endless iterable

_READS_A_CLOCK = re.compile(
    r"perf_counter|monotonic|process_time|default_timer|\btime(_ns)?\(\)|\.record\(|elapsed_time"
    r"|\bprofile\(|datetime\.(utc)?now\("
)
_NOW = re.compile(r"datetime\.(utc)?now$")
_COUNTING = ("range", "trange", "count", "repeat", "cycle")
# These iterate their arguments.
_PASSING_ON = ("enumerate", "zip", "iter", "islice", "tqdm", "track", "list")
# The names of iterables that hold a program's data, so that each item repeats the same work.
_DATA = re.compile(
    r"(?i)(\w*_)?((data_?)?loader|batch(es)?|data(set)?|inputs|samples|prompts|requests|dl|\w*events"
    r"|iter(ator)?|p?bar|progress)"
)
# The functions whose `while` loops are rewritten, since torch.compile is unlikely to trace them.
_DRIVES_THE_PROGRAM = re.compile(r"main|(train|run|bench|fit)\w*")
# The decorators that leave a function as ordinary Python, unlike `triton.jit` or `torch.compile`.
_PLAIN_DECORATOR = re.compile(r"no_grad|inference_mode|method$|main\b|command|option|argument")


def reads_a_clock(source: str) -> bool:
    return bool(_READS_A_CLOCK.search(source))


def is_sweep(loop: ast.AST) -> bool:
    """Whether a loop goes through cases, such as sizes, and does not repeat the same work."""
    if isinstance(loop, ast.For):
        return not _repeats(loop.iter, loop)
    return not all(_repeats(each.iter, loop) for each in getattr(loop, "generators", ()))


def counters_around(file: str, line: int) -> set[str]:
    """Returns the variables that count the repeating loops around this line."""
    found: set[str] = set()
    for loop in (each for each in nodes(file) if isinstance(each, ast.For | ast.While)):
        if not loop.lineno <= line <= (loop.end_lineno or 0):
            continue
        if isinstance(loop, ast.While):
            steps = (each for each in loop.body if isinstance(each, ast.AugAssign))
            found |= {name_of(each.target) for each in steps if isinstance(each.op, ast.Add)}
        elif not is_sweep(loop) and isinstance(loop.iter, ast.Call):
            found |= _names(loop.target)
    return found


@functools.cache
def batches_around(file: str, line: int) -> list[str]:
    """Returns the variables of loops such as `for batch in BATCHES`, which hold data or sizes."""
    loops = (each for each in nodes(file) if isinstance(each, ast.For))
    around = (each for each in loops if each.lineno <= line <= (each.end_lineno or 0))
    return [name_of(each.target) for each in around if "batch" in name_of(each.iter).lower()]


def are_sizes(iterable: object) -> bool:
    """Whether what was named like data, such as `BATCHES`, holds only sizes to sweep over."""
    return isinstance(iterable, list | tuple) and all(type(each) is int for each in iterable)


@functools.cache
def is_time_stamp(file: str, line: int) -> bool:
    """Whether the reading on this line goes into a dict for good, as into a record of a log."""
    dicts = (each for each in nodes(file) if isinstance(each, ast.Dict))
    return any(
        not value.args and reads_a_clock(ast.unparse(value))
        for each in dicts
        for key, value in zip(each.keys, each.values, strict=True)
        if isinstance(value, ast.Call) and value.lineno == line
        if getattr(key, "value", None) not in _subtracted(nodes(file))
    )


def _subtracted(found: Iterable[ast.AST]) -> set[object]:
    """Returns the operands of all subtractions, and the variables, attributes or keys in them."""
    pairs = (e for e in found if isinstance(e, ast.BinOp) and isinstance(e.op, ast.Sub))
    operands = {operand for each in pairs for operand in (each.left, each.right)}
    return {*operands, *filter(None, map(_name_or_key, operands))}


def _name_or_key(node: ast.AST) -> object:
    return getattr(node.slice, "value", None) if isinstance(node, ast.Subscript) else name_of(node)


def block_at(file: str, line: int) -> ast.For | ast.While | ast.With | None:
    """Returns the loop or `with` statement that begins on this line, if there is one."""
    blocks = (each for each in nodes(file) if isinstance(each, ast.For | ast.While | ast.With))
    return next((each for each in blocks if each.lineno == line), None)


def with_hooks(source: str, file: str, is_script: bool) -> CodeType:
    """Compiles a file with the hooks in it.

    In any other file than the script, only the loops of functions that read a clock get one.
    """
    tree = waived_asserts.parse(source, file)
    for loop in list(_hookable_loops(tree, is_script, is_wanted=is_script)):
        if _repeats(loop.iter, loop):
            is_data = ast.Constant(not _counts(loop.iter))
            loop.iter = _hook_call(LOOP_HOOK, loop, loop.iter, is_data)
    tree = _DatesThroughHook(tree).visit(tree)
    if is_script:
        tree = _WhileAsFor().visit(tree)
        tree.body = [each for statement in tree.body for each in _with_statement_hook(statement)]
    return compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)


class _DatesThroughHook(ast.NodeTransformer):
    """Passes each `datetime.now()` that is subtracted through a hook. Any other is a time stamp."""

    def __init__(self, tree: ast.Module) -> None:
        self._subtracted = _subtracted(ast.walk(tree))

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if not self._subtracted.isdisjoint(map(_name_or_key, node.targets)):
            self._subtracted.add(node.value)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_now = node in self._subtracted and _NOW.search(ast.unparse(node.func))
        return _hook_call(DATE_HOOK, node, node) if is_now else self.generic_visit(node)


class _WhileAsFor(ast.NodeTransformer):
    """Rewrites `while test:` as a hooked endless `for` that breaks when the test fails."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        is_wanted = _is_plain(node) and _DRIVES_THE_PROGRAM.fullmatch(node.name)
        return self.generic_visit(node) if is_wanted else node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        steps = (each.op for each in node.body if isinstance(each, ast.AugAssign))
        if node.orelse or any(isinstance(each, ast.Mult | ast.LShift) for each in steps):
            return node  # one that doubles a size is a sweep
        leave = _placed(ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Break()], []), node)
        forever = _hook_call(LOOP_HOOK, node, ast.Name(FOREVER, ast.Load()), ast.Constant(False))
        target = ast.Name("__orchestrator_repeat__", ast.Store())
        return ast.copy_location(ast.For(target, forever, [leave, *node.body], []), node)


def _with_statement_hook(statement: ast.stmt) -> list[ast.stmt]:
    """Puts a hook before a top-level statement that may do work, since the imports may be over."""
    is_definition = isinstance(statement, ast.FunctionDef | ast.ClassDef)
    if is_definition or not any(isinstance(n, ast.Call | ast.BinOp) for n in ast.walk(statement)):
        return [statement]
    return [_placed(ast.Expr(_hook_call(STATEMENT_HOOK, statement)), statement), statement]


def _hook_call(hook: str, place: ast.stmt | ast.expr, *arguments: ast.expr) -> ast.expr:
    call: ast.expr = _placed(ast.Call(ast.Name(hook, ast.Load()), list(arguments), []), place)
    return call


def _placed(node: Any, place: ast.stmt | ast.expr) -> Any:
    node.lineno = node.end_lineno = place.lineno
    node.col_offset = node.end_col_offset = place.col_offset
    return node


def _hookable_loops(node: ast.AST, is_script: bool, is_wanted: bool) -> Iterator[ast.For]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.For) and is_wanted:
            yield child
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _hookable_loops(child, is_script, is_wanted)
        elif _is_plain(child):
            yield from _hookable_loops(
                child, is_script, is_script or reads_a_clock(ast.unparse(child))
            )


def _is_plain(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Whether a function's loops may get hooks.

    Those of a kernel, a generator or a model's own pass over its layers may not.
    """
    is_resumed = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in ast.walk(function))
    return (
        isinstance(function, ast.FunctionDef)
        and not is_resumed
        and function.name not in ("forward", "backward", "__init__")
        and all(_PLAIN_DECORATOR.search(ast.unparse(each)) for each in function.decorator_list)
    )


def _repeats(iterable: ast.expr, loop: ast.AST) -> bool:
    """Whether a loop over this iterable repeats its work, as one over a count or a loader does."""
    if isinstance(loop, ast.For) and _records_its_variable(loop):
        return True
    if isinstance(iterable, ast.Call) and name_of(iterable.func) in _PASSING_ON:
        return any(_repeats(each, loop) for each in iterable.args)
    if isinstance(iterable, ast.Call) and name_of(iterable.func) in _COUNTING:
        return not _counts_sizes(iterable, loop)
    return bool(_DATA.fullmatch(name_of(getattr(iterable, "func", iterable))))


def _records_its_variable(loop: ast.For) -> bool:
    """Whether a loop goes through CUDA events, and records them."""
    methods = (each for each in ast.walk(loop) if isinstance(each, ast.Attribute))
    recorded = [each.value for each in methods if each.attr == "record"]
    if _counts(loop.iter):  # as in `starts[i]`
        return any(_names(each) & _names(loop.target) for each in recorded)
    return any(name_of(each) in _names(loop.target) for each in recorded)


def _counts(iterable: ast.expr) -> bool:
    return isinstance(iterable, ast.Call) and name_of(iterable.func) in _COUNTING


def _counts_sizes(counting: ast.Call, loop: ast.AST) -> bool:
    """Whether a counting loop is really a sweep.

    The signs are `range(256, 4096, 256)`, `range(len(providers))`, `2**power` and `sizes[number]`.
    """
    match counting.args:
        case [ast.Call(func=ast.Name("len"), args=[listed])]:
            return not _repeats(listed, loop)
    start = counting.args[0] if len(counting.args) == 2 else None
    if len(counting.args) > 2 or (isinstance(start, ast.Constant) and start.value not in (0, 1)):
        return name_of(counting.func) != "repeat"
    own = _names(loop.target) if isinstance(loop, ast.For) else set()
    for node in ast.walk(loop):
        match node:
            case ast.BinOp(op=ast.Pow() | ast.LShift(), left=ast.Constant(2 | 1 | 4 | 10)):
                if own & _names(node.right):
                    return True
            case ast.Subscript(slice=ast.Name(index)) if index in own:
                if re.search(r"(?i)size|shape|config|dims", name_of(node.value)):
                    return True
    return False


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
