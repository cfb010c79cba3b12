"""Listing the image files under a folder, and saying which were left out."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_OTHER_PICTURES = {".avif", ".dcm", ".exr", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jxl"}
# What was left out, and why.
_BROKEN = "links", "they lead nowhere. Fetch the files (dvc pull, git annex get), or remove them"
_INWARD = "links", "they lead back to the data's own folders. Remove them, or move the images"
_LOCKED = "folders", "they may not be read. Change their permissions"
LOOSE = "images", "they are in no class folder. Move each to its class, or out of the data"


def subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith((".", "__")))


def images_in(folder: Path, root: Path) -> list[Path]:
    """The folder's own images and then its subfolders', each in the order of their paths."""
    left: dict[tuple[str, str], list[Path]] = defaultdict(list)
    home = root.resolve()

    def walk(parent: Path, trail: list[Path]) -> Iterator[Path]:
        try:
            paths = sorted(path for path in parent.iterdir() if not path.name.startswith("."))
        except PermissionError:
            left[_LOCKED].append(parent)
            return
        for path in paths:
            if os.path.isfile(path):
                if path.suffix.lower() in _SUFFIXES:
                    yield path
                elif path.suffix.lower() in _OTHER_PICTURES:
                    why = f"{path.suffix} files are not read. Convert them to PNG or JPEG"
                    left["pictures", why].append(path)
            elif _is_broken(path):
                left[_BROKEN].append(path)
            elif trail and os.path.isdir(path):
                real = path.resolve()
                # To follow such a link would read images twice, or for ever.
                if path.is_symlink() and (
                    any(real.is_relative_to(each) for each in (home, *trail))
                    or any(each.is_relative_to(real) for each in (home, *trail))
                ):
                    left[_INWARD].append(path)
                else:
                    yield from walk(path, [*trail, real])

    found = list(walk(folder, []))
    for child in subfolders(folder):
        found += walk(child, [child.resolve()])
    for reason, paths in left.items():
        mention(paths, folder, reason)
    return found


def mention_broken_links(folder: Path) -> None:
    paths = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    mention(list(filter(_is_broken, paths)), folder, _BROKEN)


def mention(paths: list[Path], folder: Path, reason: tuple[str, str]) -> None:
    if paths:
        warnings.warn(
            f"{len(paths)} {reason[0]} in {folder}, such as {paths[0].relative_to(folder)}, were "
            f"left out, since {reason[1]}.",
            stacklevel=2,
        )


def _is_broken(path: Path) -> bool:
    return os.path.islink(path) and not os.path.exists(path)
