"""Makes a kernel count what each of its loops does, by rewriting its assembly for this machine.

The vector headers count their own operations. Scalar work is read from the instructions, for x86-64
and 64-bit Arm. The compiler's coverage option puts a call at the start of each block, and each such
call is given a function of its own, which adds that block's instructions to its loop's counts.
"""

import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tileviz.kernels.estimate import SCALAR_KINDS

TABLES = 64  # loops that one call can count apart
# A 16-byte move is part of a vector that is copied through a pointer, which no header sees.
COUNTED_KINDS = (*SCALAR_KINDS, "part_load", "part_store")
FLAGS = (
    f"-DTILEVIZ_TABLES={TABLES}",
    *("-O1", "-fsanitize-coverage=trace-pc"),
    # These keep the headers' loops over lanes out of the kernel's functions.
    *("-fno-inline", "-fno-unroll-loops", "-fno-tree-vectorize", "-fno-optimize-sibling-calls"),
    *("-fomit-frame-pointer", "-fno-math-errno", "-fno-wrapv"),
)
HEADER = "tileviz/loops.h"

_COVERAGE = "__sanitizer_cov_trace_pc"
_FILE = re.compile(r'\s*\.file\s+(\d+)\s+(?:"([^"]*)"\s+)?"([^"]*)"')
_LINE = re.compile(r"\s*\.loc\s+(\d+)\s+([1-9]\d*)")
_LABEL = re.compile(r'"?([\w.$]+)"?:')
_LOCAL_LABEL = re.compile(r"\.L|L(BB|tmp|func|loh|JTI|CPI|\d|[A-Z]{1,2}\d)|ltmp")
_INSTRUCTION = re.compile(r"\s+([a-z][\w.]*)\s*(.*?)\s*(?:(?:# |##|//|; ).*)?$")
_SYMBOL = re.compile(r"[A-Za-z_.$][\w.$]*(?=(@\w+(\(%rip\))?)?$)")
_STANDARD = re.compile(r"_+ZN?K?(St|9__gnu_cxx)")

# A compiler takes no notice of `restrict` on a local variable.
_RESTRICT_PARAMETER = re.compile(r"(?i)restrict_*\s+\w+\s*[,)]")
_TRIPS_HINT = re.compile(r"AIE_LOOP_(MIN_ITERATION_COUNT|RANGE)|min_iteration_count")

_CALL = re.compile(r"callq?|bl")
_JUMP = re.compile(r"jmpq?|br?|retq?|ud2|brk")
_BRANCH = re.compile(r"j(?!mp)\w+|b\.?(eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)|[ct]bn?z")
# By mnemonic: those of x86-64, and then those of Arm.
_FLOAT = {
    "float_add": re.compile(r"v?(add|sub)s[sd]|f(add|sub)"),
    "float_multiply": re.compile(r"v?muls[sd]|fn?mul"),
    "float_divide": re.compile(r"v?divs[sd]|fdiv"),
    "float_function": re.compile(r"v?sqrts[sd]|fsqrt"),
    "float_compare": re.compile(
        r"v?(u?comi|min|max|round|cmp\w*)s[sd]|v?cvt\w+|f(c?cmpe?|min\w*|max\w*|rint\w|cvt\w*)|[su]cvtf"
    ),
}
_DIVIDE = re.compile(r"i?div[bwlq]?|[su]div")
_MULTIPLY = re.compile(r"i?mul[bwlq]?|[su]?m(ul[lh]?|addl?|subl?)")
_SIMPLE = re.compile(
    r"(add|sub|inc|dec|neg|not|and|x?or|sa[lr]|sh[lr]|ro[lr]|lea)[bwl]?|cmov\w+|set\w+"
    r"|(add|sub|and|neg)s|eor|orr|bic|mvn|ls[lr]|asr|[su]bf\w+|cs(el|et|inc|inv|neg)|cneg"
)
_ADDRESS_SIZED = re.compile(r"x\d+,|sp,|.*%r([a-z]{2}|\d+)$")  # the result is a 64-bit register
_WIDE = re.compile(r"v?mov(dq[au]|[au]p[sd]) |(ld|st)\w+ q\d")
_MATH = re.compile(
    r"(a?(sin|cos|tan)h?|atan2|sincos|exp(2|m1)?|log(2|10|1p)?|pow|sqrt|cbrt|erfc?)f?"
)
_ROUNDING = re.compile(r"(floor|ceil|trunc|l*round|l*rint|nearbyint|fmin|fmax|ldexp|frexp)f?")
_MEMORY = {"memcpy": "tileviz_memcpy", "memmove": "tileviz_memcpy", "memset": "tileviz_memset"}


@dataclass(eq=False)
class _Block:
    """A basic block."""

    labels: list[str] = field(default_factory=list)
    instructions: list[tuple[str, str]] = field(default_factory=list)  # mnemonics and operands
    probes: list[int] = field(default_factory=list)  # the lines of its coverage calls
    calls: dict[int, str] = field(default_factory=dict)  # its other calls' symbols, by line
    loop: "_Block | None" = None  # the header of the innermost loop that it is in


@dataclass(eq=False)
class _Function:
    name: str
    lines: list[str]  # of its whole unit
    file: Path | None = None
    source_lines: list[int] = field(default_factory=list)  # in that file
    source: str = ""  # its own C++, if it is counted
    blocks: list[_Block] = field(default_factory=lambda: [_Block()])


def assembly_flags(is_gcc: bool) -> list[str]:
    """Return the options for assembly that has a call in every block, and each function's file."""
    clangs = ["-Xclang", "-fsanitize-coverage-no-prune", "-fno-slp-vectorize"]
    clangs += ["-mllvm", "-disable-loop-idiom-all"]  # or a loop that copies would become a call
    return ["-S", "-gdwarf-4", "-g1", *([] if is_gcc else clangs)]


def instrumented(
    units: Sequence[str], headers: Path, read: Callable[[Path], str]
) -> tuple[list[str], str]:
    """Return the units of assembly rewritten, and the C++ of the functions that they now call.

    Code from the folder `headers` is not counted. `read` gives a source file's code, line by line.
    """
    texts = [unit.splitlines() for unit in units]
    functions = [function for lines in texts for function in _functions(lines)]
    ours = [each for each in functions if not each.file or each.file.is_relative_to(headers)]
    uncounted = _with_callees(ours, (each for each in functions if _STANDARD.match(each.name)))
    counted = [function for function in functions if function not in uncounted]
    lines_of = functools.cache(lambda file: read(file).split("\n"))
    for function in counted:
        function.source = _definition(lines_of(function.file), function.source_lines)
    declaring = (each for each in counted if _RESTRICT_PARAMETER.search(each.source))
    restricted = _with_callees(declaring, counted)  # which the chip's compiler inlines
    definitions: list[str] = []
    loops: dict[_Block | None, int] = {None: 0}
    for number, function in enumerate(counted):
        definitions += _probes(function, number, function in restricted, loops, len(definitions))
        _count_copies(function)
    kept = ["".join(f"{line}\n" for line in lines if _COVERAGE not in line) for lines in texts]
    sizes = {"TABLES": TABLES, "LOOPS": len(loops), "FUNCTIONS": len(counted)}
    macros = (f"#define TILEVIZ_{name} {size}" for name, size in sizes.items())
    header = (headers / HEADER).as_posix()
    return kept, "\n".join([*macros, f'#include "{header}"', *definitions, ""])


def _functions(lines: list[str]) -> list[_Function]:
    files: dict[str, Path] = {}
    functions = [_Function("", lines)]
    for at, line in enumerate(lines):
        function = functions[-1]
        block = function.blocks[-1]
        if found := _INSTRUCTION.match(line):
            mnemonic, operands = found.groups()
            if not _CALL.fullmatch(mnemonic):
                block.instructions.append((mnemonic, operands))
            elif _COVERAGE in operands:
                block.probes.append(at)
            elif symbol := _SYMBOL.search(operands):
                block.calls[at] = symbol[0]
            if _JUMP.fullmatch(mnemonic) or _BRANCH.fullmatch(mnemonic):
                function.blocks.append(_Block())
        elif found := _LABEL.match(line):
            if not _LOCAL_LABEL.match(found[1]):
                functions.append(_Function(found[1], lines))
            elif block.instructions or block.probes or block.calls:
                function.blocks.append(_Block([found[1]]))
            else:
                block.labels.append(found[1])
        elif found := _FILE.match(line):
            files[found[1]] = Path(os.path.normpath(Path(found[2] or "", found[3])))
        elif found := _LINE.match(line):
            function.file = function.file or files[found[1]]
            if function.file == files[found[1]]:
                function.source_lines.append(int(found[2]))
    return functions


def _with_callees(callers: Iterable[_Function], candidates: Iterable[_Function]) -> set[_Function]:
    """Return some functions, and the candidates that they call, directly or through candidates."""
    named, pending = {each.name: each for each in candidates}, list(callers)
    found = set(pending)
    while pending:
        called = (name for block in pending.pop().blocks for name in block.calls.values())
        new = {named[name] for name in called if name in named} - found
        found |= new
        pending += new
    return found


def _definition(lines: list[str], numbers: list[int]) -> str:
    """Return the C++ of a function that has code from some lines, with its parameters."""
    first = start = min(numbers[0], len(lines)) - 1
    while start and not re.search(r"[;}]\s*$", lines[start - 1]):
        start -= 1
    return "\n".join(lines[start : max(first + 1, *numbers)])


def _probes(
    function: _Function,
    number: int,
    has_restrict: bool,
    loops: dict[_Block | None, int],
    first: int,
) -> Iterator[str]:
    """Rename a function's coverage calls, and yield the definition of each new name."""
    probed = [block for block in _in_loops(function.blocks) if block.probes]
    if not probed:
        return
    instructions = {each for block in function.blocks for each in block.instructions}
    has_frame = not instructions.isdisjoint([("movq", "%rsp, %rbp"), ("mov", "x29, sp")])
    stack = re.compile(r"\(%r(sp|ip)\)|\[sp(, #?-?\w+)?\]|:lo12:|@PAGEOFF")
    frame = re.compile(r"\(%rbp\)|\[x29(, #?-?\d+)?\]")
    counts = {block: Counter[str]() for block in probed}
    owner = probed[0]
    for block in function.blocks:
        owner = block if block in counts else owner  # one that was made after the calls were
        for mnemonic, operands in block.instructions:
            is_spill = stack.search(operands) or (has_frame and frame.search(operands))
            counts[owner].update(_arithmetic(mnemonic, operands))
            counts[owner].update(() if is_spill else _accesses(mnemonic, operands))
        counts[owner].update(filter(None, map(_routine, block.calls.values())))
    has_hint = bool(_TRIPS_HINT.search(function.source))
    for at, block in enumerate(probed):
        name, line = f"tileviz_block_{first + at}", block.probes[0]
        function.lines[line] = function.lines[line].replace(_COVERAGE, name)
        starts_trip = block.loop is not None and block.loop not in loops
        loop = loops.setdefault(block.loop, len(loops))
        operations = ", ".join(str(min(counts[block][kind], 2**16 - 1)) for kind in COUNTED_KINDS)
        flags = ", ".join(str(int(flag)) for flag in (at == 0, starts_trip, has_restrict, has_hint))
        fields = f"{number}, {loop}, {flags}, {{{operations}}}"
        yield (
            f'extern "C" void {name}() '
            f"{{ static const tileviz::Block block{{{fields}}}; tileviz::enter(block); }}"
        )


def _in_loops(blocks: list[_Block]) -> list[_Block]:
    """Note the natural loop of each block, and return the blocks in reverse postorder."""
    named = {label: block for block in blocks for label in block.labels}
    successors: dict[_Block, list[_Block]] = {}
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        mnemonic, operands = block.instructions[-1] if block.instructions else ("", "")
        jumps, branches = _JUMP.fullmatch(mnemonic), _BRANCH.fullmatch(mnemonic)
        target = named.get(operands.rpartition(" ")[2]) if jumps or branches else None
        successors[block] = [each for each in (target, None if jumps else following) if each]
    order = _reverse_postorder(successors)
    rank = {block: at for at, block in enumerate(order)}
    predecessors: dict[_Block, list[_Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in successors[block]:
            predecessors[successor].append(block)
    for header in order:  # so an inner loop comes after those around it
        pending = [block for block in predecessors[header] if rank[block] >= rank[header]]
        if pending:
            header.loop = header
        while pending:
            if (block := pending.pop()).loop is not header and rank[block] > rank[header]:
                block.loop = header
                pending += predecessors[block]
    return order


def _reverse_postorder(successors: dict[_Block, list[_Block]]) -> list[_Block]:
    """Return the blocks that the first reaches, and then those that only a jump table does."""
    order: list[_Block] = []
    seen: set[_Block] = set()
    for root in successors:
        finished, path = [], [] if root in seen else [root]
        while path:
            seen.add(path[-1])
            unseen = next((each for each in successors[path[-1]] if each not in seen), None)
            if unseen:
                path.append(unseen)
            else:
                finished.append(path.pop())
        order += reversed(finished)
    return order


def _arithmetic(mnemonic: str, operands: str) -> Iterable[str]:
    """Return what an instruction computes. The chip's address units work beside its scalar unit."""
    for kind, pattern in _FLOAT.items():
        if pattern.fullmatch(mnemonic):
            is_double = mnemonic.endswith("sd") or bool(re.match(r"d\d", operands))
            return [kind] * (2 if is_double else 1)
    if _BRANCH.fullmatch(mnemonic):
        return ["branch"]
    if _DIVIDE.fullmatch(mnemonic):
        return ["scalar_divide"]
    if _MULTIPLY.fullmatch(mnemonic):
        return ["scalar_multiply"]
    is_clearing = mnemonic.startswith("xor") and len(set(operands.split(", "))) == 1
    is_simple = _SIMPLE.fullmatch(mnemonic) and not _ADDRESS_SIZED.match(operands)
    return ["scalar"] if is_simple and not is_clearing else []


def _accesses(mnemonic: str, operands: str) -> Iterable[str]:
    """Return the loads and stores of an instruction."""
    width = "part" if _WIDE.match(f"{mnemonic} {operands}") else "scalar"
    load, store = f"{width}_load", f"{width}_store"
    if "[" in operands:
        return [store if mnemonic.startswith("st") else load] * (2 if mnemonic[-1] == "p" else 1)
    if "(%" not in operands.replace("(,%", "(%") or mnemonic.startswith(("lea", "nop")):
        return []
    if not operands.endswith(")") or ", " not in operands or mnemonic.startswith(("cmp", "test")):
        return [load]
    return [store] if "mov" in mnemonic else [load, store]


def _routine(symbol: str) -> str | None:
    """Return the kind of operation that a call of the C library is, or None."""
    name = symbol.lstrip("_")
    if _MATH.fullmatch(name):
        return "float_function"
    if name in ("fmod", "fmodf"):
        return "float_divide"
    return "float_compare" if _ROUNDING.fullmatch(name) else None


def _count_copies(function: _Function) -> None:
    """Redirect calls of memcpy and memset. Where the source has none, they only move vectors."""
    for block in function.blocks:
        for at, symbol in block.calls.items():
            if (name := symbol.lstrip("_")) in _MEMORY and name in function.source:
                function.lines[at] = function.lines[at].replace(name, _MEMORY[name])
