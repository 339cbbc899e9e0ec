"""Runs the text of a kernel or a body twice: through tileviz, and as plain Python on NumPy arrays.

The plain run uses nothing of tileviz's. `tv.range` is `range`, `tv.grid` is a product of ranges,
and `with tv.when` and `with tv.otherwise` become `if` and `else`.
"""

import ast
import collections
import copy
import functools
import itertools
import math
import random
import textwrap
import types
import warnings

import numpy as np

import tileviz as tv

MODULES = {m.__name__: m for m in (collections, copy, functools, itertools, math, random, types)}
PLAIN = types.SimpleNamespace(
    range=range,
    grid=lambda *sizes: itertools.product(*map(range, sizes)) if sizes[1:] else range(*sizes),
    when=bool,
)


class _Conditions(ast.NodeTransformer):
    def generic_visit(self, node):
        super().generic_visit(node)
        for field in ("body", "orelse"):
            if isinstance(block := getattr(node, field, None), list):
                setattr(node, field, _with_ifs(block))
        return node


def _with_ifs(block):
    done = []
    for statement in block:
        opening = isinstance(statement, ast.With) and statement.items[0].context_expr
        if opening and ast.unparse(opening) == "tv.otherwise()":
            done[-1].orelse = statement.body
        elif opening and ast.unparse(opening).startswith("tv.when("):
            done.append(ast.If(opening, statement.body, []))
        else:
            done.append(statement)
    return done


def function_of(text, *, plain=False):
    """Return the function `f` that `text` defines. Its source is nowhere to be read."""
    tree = ast.parse(textwrap.dedent(text))
    if plain:
        tree = ast.fix_missing_locations(_Conditions().visit(tree))
    names = {**MODULES, "np": np, "tv": PLAIN if plain else tv}
    exec(compile(tree, "<text>", "exec"), names)
    return names["f"]


def in_python(text, calls):
    """Call `f` on each tuple of arrays, which it changes in place."""
    function = function_of(text, plain=True)
    with warnings.catch_warnings(action="ignore"):
        for arrays in calls:
            function(*arrays)


def kernel_in_python(text, a, out):
    a, out = a.copy(), np.zeros_like(out)
    in_python(text, [(a, out)])
    return out


def kernel_run(text, a, out, target="wormhole"):
    design = tv.compile(tv.kernel(function_of(text)), a, out, target=target, vectorize=False)
    given = {"a": a, "out": np.zeros_like(out)}
    return tv.simulate(design, {t.name: given[t.name] for t in design.tensors if t.role == "input"})


def body_in_python(text, objects, dtype):
    objects, out = objects.copy(), np.zeros(objects.shape, dtype)
    in_python(text, zip(objects, out, strict=True))
    return out


def body_run(text, objects, dtype):
    """Run `f` as a worker, once for each of `objects`."""
    g = tv.Builder()
    stream = g.input("a", objects.shape, objects.dtype, chunk=objects.shape[1:])
    g.output("out", g.map(function_of(text), stream, dtype=dtype), objects.shape)
    return tv.simulate(g.build(), {"a": objects})
