"""The mlir-aie checkout or installation at hand, and the private copy that a script may add to."""

import importlib.util
import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import platformdirs

from tileviz.iron.native import INCLUDE
from tileviz.iron.sources.project import running_script

LIBRARY_FOLDER = "aie_kernels"
_OWN_LIBRARY = INCLUDE / LIBRARY_FOLDER
_RUNTIME_FOLDER = "aie_runtime_lib"
_TABLES = "lut_based_ops.cpp"
_VARIABLES = ("MLIR_AIE_INSTALL_DIR", "MLIR_AIE_DIR")
_SUBFOLDERS = ("aie2", "aie2p", "generic")

_copies: dict[Path | None, Path] = {}  # by the installation that each is a copy of


def installation() -> Path | None:
    """Return the mlir-aie that holds the script, or that the environment names, or None."""
    named = [Path(os.environ[name]).absolute() for name in _VARIABLES if os.environ.get(name)]
    wheel = importlib.util.find_spec("mlir_aie")
    installed = map(Path, (wheel and wheel.submodule_search_locations) or ())
    roots = (*running_script().parents, *named, *installed)
    return next((root for root in roots if _is_mlir_aie(root)), None)


def _is_mlir_aie(root: Path) -> bool:
    return os.path.isdir(root / _RUNTIME_FOLDER) and os.path.isdir(_library_of(root))


def _library_of(root: Path) -> Path:
    in_checkout = root / LIBRARY_FOLDER
    return in_checkout if os.path.isdir(in_checkout) else root / "include" / LIBRARY_FOLDER


def private_copy() -> Path:
    """Return the root that a script sees as its installation. It goes when the process ends."""
    root = installation()
    if root not in _copies:
        copy = _copies[root] = _new_folder()
        for name in _SUBFOLDERS:
            (_library_of(copy) / name).mkdir(parents=True)
        if root:
            _copy_files(_library_of(root), _library_of(copy))
            _copy_files(root / _RUNTIME_FOLDER, copy / _RUNTIME_FOLDER)
        else:
            for arch in ("AIE2", "AIE2P"):  # scripts include the tables by their full path
                (folder := copy / _RUNTIME_FOLDER / arch).mkdir(parents=True)
                shutil.copyfile(_OWN_LIBRARY / _TABLES, folder / _TABLES)
    return _copies[root]


def _copy_files(source: Path, target: Path) -> None:
    """Copy a tree's C++ without its permissions, as the original may be read-only."""
    for file in source.rglob("*.[ch]*"):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _new_folder() -> Path:
    """Make the first free folder of a series, as compiled kernels are cached by their paths."""
    from multiprocessing.util import Finalize  # unlike atexit, it also works in a sweep's processes

    cache = platformdirs.user_cache_path("tileviz", ensure_exists=True)
    for number in count():
        folder = cache / f"mlir-aie-{number}"
        with suppress(FileExistsError):
            folder.mkdir()
            break
    Finalize(None, shutil.rmtree, (folder, True), exitpriority=0)
    return folder


def _current_root() -> Path:
    root = installation()
    return _copies.get(root) or root or INCLUDE.parent


def library_file(name: str, subfolder: str) -> Path:
    """Return the path of a source of the kernel library, which this machine may not have."""
    library = _library_of(_current_root())
    paths = [library / folder / name for folder in (subfolder, "aie2", "generic")]
    return next(filter(Path.is_file, paths), paths[0])


def runtime_file(name: str, arch: str) -> Path:
    return _current_root() / _RUNTIME_FOLDER / arch.upper() / name


def header_folders(arch: str) -> list[Path]:
    """Return the folders whose headers a kernel can count on, as if it were in the library."""
    library = _library_of(_current_root())
    folders = (library / arch, library, library.parent, runtime_file("", arch), _OWN_LIBRARY)
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
