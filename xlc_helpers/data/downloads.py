"""Downloads, which appear under ``XLC_DATA`` whole or not at all."""

import tempfile
from pathlib import Path

from filelock import FileLock

from xlc_helpers._files import data_home

Archive = tuple[str, str, str]  # URL, place under the data folder, MD5
# torchvision lists this one only privately.
_IMAGENETTE = (
    "https://s3.amazonaws.com/fast-ai-imageclas/imagenette2-320.tgz",
    "imagenette2-320.tgz",
    "3df6f0d01a2c9592104656642f5e78a3",
)


def _source(name: str) -> tuple[str, list[Archive]]:
    from torchvision.datasets import CIFAR10, CIFAR100, MNIST

    if name == "mnist":
        mirror = max(MNIST.mirrors, key=lambda url: url.startswith("https"))
        return "MNIST/raw", [(mirror + f, f"MNIST/raw/{f}", md5) for f, md5 in MNIST.resources]
    if name == "imagenette":
        return "imagenette2-320", [_IMAGENETTE]
    cifar = CIFAR10 if name == "cifar10" else CIFAR100
    return cifar.base_folder, [(cifar.url, cifar.filename, cifar.tgz_md5)]


def fetch(name: str) -> Path:
    """The folder of a named data set, unpacked from a local archive or a download if absent."""
    (folder, archives), home = _source(name), data_home()
    target = home / folder
    # MNIST's archives live inside its folder, so there the folder alone proves nothing.
    if name != "mnist" and target.is_dir():
        return target
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / f".{name}.lock"), tempfile.TemporaryDirectory(dir=home) as stage:
            if name == "mnist" or not target.is_dir():
                for archive in archives:
                    _unpack(archive, home, Path(stage))
                for entry in Path(stage).iterdir():
                    entry.replace((target if name == "mnist" else home) / entry.name)
    except (OSError, ValueError) as error:
        steps = "".join(f"\n  {url}\n    as {home / place}" for url, place, _ in archives)
        raise ValueError(
            f"{name} is not under {home}, or its archive is damaged, and downloading it failed "
            f"({error}). Set XLC_DATA to a folder that holds {folder}/, or save{steps}"
        ) from error
    return target


def _unpack(archive: Archive, home: Path, stage: Path) -> None:
    import pooch
    from torchvision.datasets.utils import extract_archive

    (url, place, md5), download = archive, pooch.HTTPDownloader(progressbar=True, timeout=60)
    path = home / place
    pooch.retrieve(url, f"md5:{md5}", path.name, path.parent, downloader=download)
    extract_archive(path, stage)
