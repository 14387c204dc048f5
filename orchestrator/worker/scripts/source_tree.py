"""Reads the syntax of the user's files, from which rows get their names."""

import ast
import functools
import linecache


@functools.cache
def nodes(file: str) -> list[ast.AST]:
    """Returns every node of a file's syntax tree, the outer ones first."""
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:  # the code was made from a file in another language
        return []


def name_of(node: ast.AST) -> str:
    """Returns the name of a variable or an attribute, or "" for any other node."""
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def callee_name(call: ast.Call) -> str:
    """Returns the name of what is called, which for `kernel[grid](...)` is the kernel's."""
    function = call.func
    while isinstance(function, ast.Subscript):
        function = function.value
    return name_of(function)
