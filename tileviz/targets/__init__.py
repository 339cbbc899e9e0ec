"""The targets: one folder for each family of chips, found by name and loaded on first use.

A folder lists its targets in `TARGETS`, and their names begin with its own. Another package adds a
family with an entry point in the group "tileviz.targets", which names such a module.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from dataclasses import replace
from functools import lru_cache, partial
from types import ModuleType

from tileviz.compiler import Options, TracedKernel
from tileviz.design import Design
from tileviz.design.structure import text_errors
from tileviz.findings import DesignError, error, not_a, refusal
from tileviz.machine import Chip
from tileviz.machine.parameters import parse_name
from tileviz.sim import Run
from tileviz.targets.compilation import compile_kernel
from tileviz.targets.target import Export, Target, lazy

__all__ = ["TARGETS", "Export", "Target", "chip", "compiled", "lazy", "placed", "target_named"]

_Family = tuple[str, Callable[[], ModuleType]]  # its name, and what imports it


class Registry(MutableMapping[str, Target]):
    """Every target, by name. Those that take drawn graphs are listed first.

    A changed chip, such as "mesh(rows=8)", is found too, but is not listed.
    """

    def __init__(self) -> None:
        self._targets: dict[str, Target] = {}
        self._loaded: set[str] = set()

    def __setitem__(self, name: str, target: Target) -> None:
        """Add a target with no entry point, or replace one."""
        self._targets[name] = target

    def __delitem__(self, name: str) -> None:
        del self._targets[name]

    def __getitem__(self, name: str) -> Target:
        if name in self._targets:
            return self._targets[name]
        try:
            return self.find(name)
        except DesignError as problem:
            raise KeyError(name) from problem

    def find(self, name: str) -> Target:
        """Return a target, or raise a DesignError that says what is wrong with its name."""
        stock, changes = parse_name(name) if isinstance(name, str) else ("", {})
        # Entry points are slow to list, so they are asked only for what no folder has.
        for families in (_folders, _entry_points):
            if stock not in self._targets:
                self._load(each for each in families() if stock.startswith(each[0]))
        if stock not in self._targets:
            message = f"There is no target {name!r}. Use one of {', '.join(self)}."
            raise DesignError(error("unsupported", message))
        target = self._targets[stock]
        return _changed(target, tuple(changes.items())) if changes else target

    def __iter__(self) -> Iterator[str]:
        self._load([*_folders(), *_entry_points()])
        families = sorted(self._loaded)

        def order(name: str) -> tuple[bool, int]:
            place = next((at for at, each in enumerate(families) if name.startswith(each)), -1)
            return not self._targets[name].takes_graphs, place

        return iter(sorted(self._targets, key=order))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _load(self, families: Iterable[_Family]) -> None:
        for family, load in families:
            if family not in self._loaded:
                for target in load().TARGETS:
                    self._targets.setdefault(target.chip.name, target)
                self._loaded.add(family)


@lru_cache(maxsize=64)
def _changed(target: Target, changes: tuple[tuple[str, object], ...]) -> Target:
    parameters = target.chip.parameters.changed(dict(changes))
    return type(target)(parameters) if parameters.changes else target


def _folders() -> Iterator[_Family]:
    for _, name, is_folder in pkgutil.iter_modules(__path__):
        if is_folder:
            yield name, partial(importlib.import_module, f"{__name__}.{name}")


def _entry_points() -> Iterator[_Family]:
    from importlib.metadata import entry_points  # slow to import

    return ((each.name, each.load) for each in entry_points(group=__name__))


TARGETS = Registry()


def target_named(name: str | Chip) -> Target:
    """Return the target of a chip, or raise an error that lists those there are."""
    return TARGETS.find(name.name if isinstance(name, Chip) else name)


def chip(name: str | Chip, /, **changes: float) -> Chip:
    """Return a chip, with any of its parameters changed. It goes wherever a target's name goes.

    Args:
        name: A target's name, or a chip to change further.
        **changes: New values, in the units that the chip's table shows.

    Example:
        >>> tv.chip("mesh", rows=8, dram_bandwidth=128e9).name
        'mesh(rows=8, dram_bandwidth=128e9)'
    """
    return target_named(target_named(name).chip.parameters.changed(changes).name).chip


def is_parameter(name: str) -> bool:
    """Return whether any chip has a parameter of that name."""
    return any(name in target.chip.parameters for target in TARGETS.values())


def placed(subject: Design | Run, *, keep_stale: bool = False) -> Run:
    """Return a Run as it is, or a Design as a Run that is checked and placed but not started.

    Where typed text does not compile, the design's Programs are of older text. The Run then has
    the text's errors, and a Machine only with `keep_stale`.
    """
    if isinstance(subject, Run):
        return subject
    if not isinstance(subject, Design):
        raise refusal(f"This needs a Design or a Run, {not_a(subject)}")
    try:
        target = target_named(subject.target)
    except DesignError as unknown:
        return Run(subject, unknown.findings)
    loaded = target.load(subject)
    if found := tuple(text_errors(subject)):
        return replace(loaded, findings=found, machine=loaded.machine if keep_stale else None)
    return loaded


def compiled(kernel: TracedKernel, name: str | Chip, options: Options) -> Design:
    """Compile a kernel. Any target takes a tile, cores or a depth, so one call can try them all."""
    target = target_named(name)
    for option in ("sync", "mapping"):
        if option not in target.options and getattr(options, option) != getattr(Options(), option):
            takers = " or ".join(key for key, each in TARGETS.items() if option in each.options)
            raise refusal(f"{option}= is for the target {takers}, not {name}. Leave it out.")
    if kernel.is_function and options.sync == "manual":
        raise refusal("A NumPy function has no synchronisation of its own. Leave out sync=.")
    return compile_kernel(target, kernel, options)
