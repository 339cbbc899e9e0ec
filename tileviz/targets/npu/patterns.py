"""Which access patterns the NPU's DMAs can do."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from tileviz.design import Design, End, Fifo, Link, Tensor
from tileviz.design.links import link_pool
from tileviz.design.sequence import host_sequence
from tileviz.findings import Finding, error, plural
from tileviz.ir.affine import linear
from tileviz.ir.nodes import Transfer
from tileviz.ir.walk import statements
from tileviz.layout import Pattern
from tileviz.machine.graph_rules import check_layouts, kind_at, layout_faults, lengths_moved
from tileviz.machine.wiring import could_share
from tileviz.targets.npu.chip import LIMITS, MOST_REPEATS, WORD, NpuArray, TileLimits

Dimension = tuple[int, int]  # size and stride, in elements

MOST_OUTER_STEPS = 64


def check_patterns(design: Design, array: NpuArray) -> Iterator[Finding]:
    """Yield the layouts and the transfers that their DMAs cannot do."""
    yield from check_layouts(design, partial(_tile_faults, array))
    reported = set()
    for step, tensor, fifo, pattern in host_patterns(design):
        item = tensor.type.itemsize
        text = next(shim_faults(shim_tasks(pattern, item)[0], item), None)
        if text and (tensor.name, text) not in reported:
            reported.add((tensor.name, text))
            message = f"The {step.direction} of '{tensor.name}' ({pattern}) {text}"
            yield error("pattern", message, [tensor.name, fifo], step.source)


def host_patterns(design: Design) -> Iterator[tuple[Transfer, Tensor, str, Pattern]]:
    """Yield each of the host's transfers, with its tensor, its fifo's name and its pattern.

    An offset that varies is given as 0, and is checked during the run.
    """
    sequence = host_sequence(design)
    bound = design.bound(sequence)
    for step in (s for s in statements(sequence.program.body) if isinstance(s, Transfer)):
        tensor, channel = bound[step.tensor], bound[step.channel]
        assert isinstance(tensor, Tensor) and channel
        offset = linear(step.offset)
        first = 0 if offset.terms else max(offset.constant, 0)
        yield step, tensor, channel.name, Pattern(step.sizes, step.strides, first)


def shim_tasks(pattern: Pattern, item: int) -> list[Pattern]:
    """Return the descriptors that make up a transfer, in order.

    A pattern that fits one, or that no compiler splits, is returned as it is.
    """
    limits = LIMITS["interface"]
    is_small = max(pattern.sizes) <= MOST_OUTER_STEPS
    if is_small or len(pattern.sizes) > limits.dimensions or not any(shim_faults(pattern, item)):
        return [pattern]
    (repeats, step), *inner = _four_dimensions(pattern)
    tasks = []
    if MOST_OUTER_STEPS < repeats <= MOST_REPEATS and not (step and _is_contiguous(inner)):
        for done in range(0, repeats, MOST_OUTER_STEPS):
            outer = min(repeats - done, MOST_OUTER_STEPS), step
            tasks.append(_pattern([outer, *inner], pattern.offset + done * step))
    elif repeats == inner[0][0] == 1 and any(size_faults(inner[1:], item, limits)):
        # The third dimension is free, and has no limit on its size.
        rows, run = inner[1:]
        parts = _factors(run, item, limits.largest_size * WORD // item)
        dimensions = [rows, (1, 0), run] if len(parts) == 1 else [rows, *parts]
        tasks.append(_pattern([(1, 0), *dimensions], pattern.offset))
    return tasks if tasks and not any(shim_faults(tasks[0], item)) else [pattern]


def factored(pattern: Pattern, item: int, largest: int) -> Pattern:
    """Return the same walk, with each size above `largest` made two dimensions if it can be."""
    *outer, run = [each for each in pattern.dimensions if each[0] > 1] or [(1, 1)]
    parts = [part for each in outer for part in _factors(each, WORD, largest)]
    return _pattern([*parts, *_factors(run, item, largest)], pattern.offset)


def _factors(dimension: Dimension, item: int, largest: int) -> list[Dimension]:
    """Return a dimension as two, the inner of whole words and at most `largest`, if it is above."""
    size, stride = dimension
    fitting = (n for n in range(largest, 1, -1) if size % n == 0 and n * item % WORD == 0)
    inner = next(fitting, None) if size > largest else None
    return [(size // inner, inner * stride), (inner, stride)] if inner else [dimension]


def merged(dimensions: list[Dimension]) -> list[Dimension]:
    """Return the same walk, with each dimension that continues the next made one with it."""
    joined = dimensions[:1]
    for size, stride in dimensions[1:]:
        outer_size, outer_stride = joined[-1]
        if outer_stride == size * stride:
            joined[-1] = outer_size * size, stride
        else:
            joined.append((size, stride))
    return joined


def _pattern(dimensions: list[Dimension], offset: int) -> Pattern:
    sizes, strides = zip(*dimensions, strict=True)
    return Pattern(sizes, strides, offset)


def _four_dimensions(pattern: Pattern) -> list[Dimension]:
    return [(1, 0)] * (4 - len(pattern.sizes)) + list(pattern.dimensions)


def programmed_layout(design: Design, fifo: Fifo, end: End) -> Pattern | None:
    """Return a layout as its DMA runs it: the last dimension counts on to the transfer's end."""
    layout = end.layout
    if layout and not end.padding and len(layout.sizes) == LIMITS[kind_at(design, end)].dimensions:
        count, spare = divmod(max(lengths_moved(design, fifo, end)), math.prod(layout.sizes[1:]))
        if not spare:
            return Pattern((count, *layout.sizes[1:]), layout.strides, layout.offset)
    return layout


def _tile_faults(array: NpuArray, design: Design, fifo: Fifo, end: End) -> Iterator[str]:
    lengths, item = lengths_moved(design, fifo, end), fifo.type.itemsize
    layout = programmed_layout(design, fifo, end)
    kind = kind_at(design, end)
    limits = LIMITS[kind]
    # Placement decides whether a fifo that could share memory has a DMA at all.
    if not could_share(design, fifo) and (odd := [n * item for n in lengths if n * item % WORD]):
        yield f"moves {odd[0]} bytes at a time, and a DMA moves whole {WORD}-byte words. Resize it."
    if kind == "memory" and max(lengths) * item >= max(limits.memory, array.chip.shared_memory):
        yield f"moves {max(lengths) * item:,} bytes at a time, past a descriptor's length."
    if end.padding and (kind != "memory" or not layout or len(end.padding) != len(layout.sizes)):
        yield "is padded. That needs a memory tile, a layout, and one pair for each dimension."
    if end.pad_value and not array.family.has_pad_value:
        yield (
            f"pads with {end.pad_value}, and {array.family.name} pads only with 0. Use the target "
            "npu2, or `--device npu2` for an IRON script."
        )
    if end.pad_value and not end.padding:
        yield "has a pad value but no padding. Give it padding, or leave the value out."
    if not layout:
        return
    if len(layout.sizes) > limits.dimensions:
        yield f"has {len(layout.sizes)} dimensions, and a {limits.title} has {limits.dimensions}."
    yield from layout_faults(design, fifo, end, layout)
    if end.padding and any(pad * item % WORD for pad in end.padding[-1]):
        yield f"pads its innermost dimension by part of a {WORD}-byte word. Pad whole words."
    if any(size > 1 and not stride for size, stride in layout.dimensions):
        yield "has a stride of 0, which only the host can use. To send again, set a repeat count."
    # A run of under a word is programmed as 0, which never wraps, so the DMA goes straight through.
    if layout.sizes[-1] * item >= WORD or end.padding or not _is_contiguous(layout.dimensions):
        yield from _word_faults(layout, item, limits)
    yield from size_faults(layout.dimensions[1:], item, limits)
    yield from _written_faults(design, fifo, end)


def _written_faults(design: Design, fifo: Fifo, end: End) -> Iterator[str]:
    """Yield the faults of a layout that the DMA would never meet, but the compiler checks."""
    assert end.layout
    node, item = design.by_name[end.node or ""], fifo.type.itemsize
    lengths = lengths_moved(design, fifo, end)
    buffer = link_pool(design, node).owner.type if isinstance(node, Link) else fifo.type_at(end)
    bound = min(lengths) if len(lengths) > 1 else buffer.size
    if end.layout.last >= bound:
        yield (
            f"has a layout that reaches element {end.layout.last:,} of {bound:,}. Lower its "
            "outermost size."
        )
    for at, (size, stride) in enumerate(end.layout.dimensions, 1):
        is_innermost = at == len(end.layout.sizes)
        if size == 1 and (
            not 0 < stride <= buffer.size or (is_innermost and stride > 1 and item != WORD)
        ):
            yield (
                f"has a stride of {stride:,} on a dimension of size 1, and the compiler checks "
                "even that. Leave the dimension out."
            )


def shim_faults(pattern: Pattern, item: int) -> Iterator[str]:
    """Yield the reasons why one descriptor of a shim cannot hold a pattern as it is written."""
    limits = LIMITS["interface"]
    if len(pattern.sizes) > limits.dimensions:
        yield f"has {len(pattern.sizes)} dimensions, and a shim has {limits.dimensions}."
    (repeats, step), *inner = _four_dimensions(pattern)
    if any(size > 1 and not stride for size, stride in inner):
        remedy = "Use several transfers."
        if len(pattern.sizes) < 4 and not pattern.strides[0] and all(pattern.strides[1:]):
            pad = 4 - len(pattern.sizes)
            sizes = [pattern.sizes[0], *[1] * pad, *pattern.sizes[1:]]
            remedy = f"Use sizes {sizes} and strides {[0] * pad + list(pattern.strides)}."
        elif not inner[0][1] and all(stride for _, stride in inner[1:]):
            sizes, starts = [inner[0][0], 1, inner[1][0], inner[2][0]], pattern.offset
            remedy = f"Use {plural(repeats, 'transfer')} with sizes {sizes}, from offset {starts}"
            remedy += f" in steps of {step}." if repeats > 1 else "."
        yield f"has an inner stride of 0, and only the outermost of four may be 0. {remedy}"
    if repeats > MOST_OUTER_STEPS:
        yield (
            f"has {repeats} outermost steps, and a shim does {MOST_OUTER_STEPS}. "
            "Use several transfers."
        )
    runs, strides = zip(*inner, strict=True)
    is_contiguous = _is_contiguous(inner)
    if is_contiguous:
        runs, strides = (math.prod(runs),), (1,)
    else:
        yield from size_faults(inner[1:], item, limits)
    yield from _word_faults(
        Pattern((repeats, *runs), (step, *strides), pattern.offset), item, limits
    )
    # The compiler merges the dimensions of a contiguous transfer only if it does not repeat.
    if not (is_contiguous and repeats == 1 and inner[-1][1] == 1):
        yield from _unmerged_faults([(repeats, step), *inner], item)


def _unmerged_faults(dimensions: list[Dimension], item: int) -> Iterator[str]:
    """Yield the faults of dimensions as written. The compiler checks even those of size 1."""
    (repeats, step), *inner = dimensions
    if (run := inner[-1][0]) * item % WORD:
        total = math.prod(size for size, _ in inner)
        yield (
            f"has an innermost dimension of {plural(run * item, 'byte')}, and a DMA moves whole "
            f"{WORD}-byte words. Make the contiguous run innermost: use sizes "
            f"{[repeats, 1, 1, total]} and strides {[step * (repeats > 1), 0, 0, 1]}."
        )
    if odd := [stride for size, stride in dimensions[:-1] if size == 1 and stride * item % WORD]:
        yield (
            f"has a stride of {plural(odd[0] * item, 'byte')} on a dimension of size 1. The "
            f"compiler wants whole {WORD}-byte words even there. Make that stride 0."
        )


def _is_contiguous(dimensions: Sequence[Dimension]) -> bool:
    run = 1
    for size, stride in reversed(dimensions):
        if size > 1 and stride != run:
            return False
        run *= size
    return True


def _word_faults(pattern: Pattern, item: int, limits: TileLimits) -> Iterator[str]:
    *outer, (run, step) = pattern.dimensions
    if step != 1 and run > 1 and item != WORD:
        yield f"steps over {item}-byte elements, and a DMA steps only in words. Use a stride of 1."
    strides = [stride for size, stride in outer if size > 1]
    if any(count * item % WORD for count in (run, pattern.offset, *strides)):
        yield f"has a run, stride or offset that is not a whole number of {WORD}-byte words."
    widest = max((*strides, step * (run > 1))) * item // WORD
    if widest > limits.largest_stride:
        yield (
            f"has a stride of {widest:,} words, and a {limits.title} reaches "
            f"{limits.largest_stride:,}. Use several transfers, or a narrower matrix."
        )


def size_faults(wrapping: Sequence[Dimension], item: int, limits: TileLimits) -> Iterator[str]:
    """Yield the inner dimensions that are too large. The outermost has no limit."""
    for at, (size, _) in enumerate(wrapping, 1):
        count, unit = (size * item // WORD, "words") if at == len(wrapping) else (size, "steps")
        if count > limits.largest_size:
            yield (
                f"has a dimension of {count:,} {unit}, and a {limits.title} counts to "
                f"{limits.largest_size:,}. Break it into two dimensions."
            )
