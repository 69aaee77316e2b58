"""Putting a finished folder in an output's place.

All work happens in a scratch folder beside the output. Where two folders can be exchanged in one step, they
are. Elsewhere the swap takes several steps, so it is first recorded in the scratch folder, and whoever next
holds the lock finishes it.
"""

import ctypes
import os
import shutil
import sys
from contextlib import suppress

from upath import UPath

from gibbsflow._outages import is_file, reporting_outages
from gibbsflow._store.files import make_folder

_RECORD, _KEPT = "swap", "kept"
_CURRENT_FOLDER, _EXCHANGE = -100, 2


def scratch(output: UPath) -> UPath:
    return output.with_name(f".{output.name}.partial")


def files_in(folder: UPath) -> list[str]:
    """Every file and link below `folder`, by relative name."""
    if folder.protocol:
        return sorted(name[len(folder.path) :].strip("/") for name in _objects(folder))
    return sorted(
        os.path.relpath(os.path.join(parent, name), str(folder)).replace(os.sep, "/")
        for parent, folders, files in os.walk(str(folder))
        for name in files + [each for each in folders if os.path.islink(os.path.join(parent, each))]
    )


def _objects(folder: UPath) -> list[str]:
    """Consoles mark a folder with an empty object whose name ends in a slash."""
    return [name for name in folder.fs.find(folder.path) if not name.endswith("/")]


def remove(folder: UPath) -> None:
    if not folder.protocol:
        shutil.rmtree(str(folder), ignore_errors=True)
    elif folder.exists():
        folder.fs.rm(folder.path, recursive=True)


def take_files(source: UPath, target: UPath, names: list[str]) -> None:
    """Move files between folders of one filesystem. Where there is no rename, they are copied."""
    for folder in {(target / name).parent for name in names}:
        make_folder(folder)
    if not source.protocol:
        for name in names:
            os.rename(str(source / name), str(target / name))
    elif names:
        source.fs.copy([(source / name).path for name in names], [(target / name).path for name in names])


def copy_files(source: UPath, target: UPath, names: list[str]) -> None:
    """Within one object store, the bytes need not pass through this machine."""
    if source.protocol and source.fs == target.fs:
        take_files(source, target, names)
        return
    for name in names:
        make_folder((target / name).parent)
        with (source / name).open("rb") as original, (target / name).open("wb") as copy:
            shutil.copyfileobj(original, copy)


def link_files(source: UPath, target: UPath, names: list[str]) -> None:
    for name in names:
        make_folder((target / name).parent)
        duplicate_file(source / name, target / name)


def duplicate_file(source: UPath, target: UPath) -> None:
    """Give a file a second name on its filesystem, without reading it if that can be done."""
    if source.protocol:
        source.fs.cp_file(source.path, target.path)
        return
    try:
        os.link(str(source), str(target))
    except OSError:  # Some filesystems, such as exFAT and mounted buckets, have no hard links.
        shutil.copy2(str(source), str(target))


def swap(staging: UPath, output: UPath, manifest: str, kept: list[str]) -> None:
    """Make `staging`, a folder in `scratch(output)`, the output. The `kept` files of the output join it."""
    if output.protocol and kept:
        (scratch(output) / _KEPT).write_text("\n".join(kept))
    if not output.protocol:
        link_files(output, staging, kept)
        _flush(staging)
        if not output.exists():
            os.rename(str(staging), str(output))
            return
        if _exchange(str(staging), str(output)):
            return
    (scratch(output) / _RECORD).write_text(f"{staging.name}/{manifest}\n")
    finish_swap(output)


def swap_pending(output: UPath) -> bool:
    return is_file(scratch(output) / _RECORD)


def staged_for(output: UPath) -> UPath | None:
    """The whole new result that a recorded swap is putting in the output's place, if there is one."""
    try:
        with reporting_outages(output):
            text = (scratch(output) / _RECORD).read_text()
    except (FileNotFoundError, PermissionError):
        return None
    return scratch(output) / text.partition("/")[0] if text.endswith("\n") else None


def finish_swap(output: UPath) -> None:
    """Carry out the recorded swap, if there is one. Any step may be interrupted and repeated."""
    record = scratch(output) / _RECORD
    if not record.exists():
        return
    text = record.read_text()
    if text.endswith("\n"):  # Otherwise its writer died, and nothing has moved.
        folder, manifest = text.strip().split("/")
        staging = scratch(output) / folder
        if output.protocol:
            _copy_over(staging, output, manifest)
        elif staging.exists():
            with suppress(FileNotFoundError):
                os.rename(str(output), str(scratch(output) / "previous"))
            os.rename(str(staging), str(output))
    record.unlink()


def _copy_over(staging: UPath, output: UPath, manifest: str) -> None:
    """The manifest goes first and comes back last, so a folder that has one is whole."""
    fs, names = output.fs, files_in(staging)
    kept = (scratch(output) / _KEPT).read_text().split("\n") if is_file(scratch(output) / _KEPT) else []
    (output / manifest).unlink(missing_ok=True)
    if stale := set(files_in(output)).difference(names, kept):
        fs.rm([(output / name).path for name in stale])
    take_files(staging, output, [name for name in names if name != manifest])
    take_files(staging, output, [manifest])


def _exchange(one: str, other: str) -> bool:
    """False where the system or the filesystem (NFS, for one) cannot."""
    if sys.platform == "win32":
        return False
    libc, first, second = ctypes.CDLL(None), os.fsencode(one), os.fsencode(other)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_CURRENT_FOLDER, first, _CURRENT_FOLDER, second, _EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(first, second, _EXCHANGE) == 0


def _flush(folder: UPath) -> None:
    """Otherwise a power cut could keep the rename and lose the data."""
    for name in files_in(folder):
        if not (folder / name).is_symlink():
            flush_file(folder / name)


def flush_file(path: UPath) -> None:
    with open(str(path), "r+b" if sys.platform == "win32" else "rb") as file:
        os.fsync(file.fileno())
