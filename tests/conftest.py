import os
import shutil
from pathlib import Path

import pytest

# pytest-xdist gives each core a worker, so more threads would only fight over them.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


def pytest_addoption(parser):
    parser.addoption(
        "--second-device",
        action="store_true",
        help='make device="auto" mean a simulated GPU, for this whole process',
    )


def pytest_configure(config):
    if config.getoption("--second-device"):
        from .devices import second_device

        second_device.install()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(autouse=True)
def _no_real_data(monkeypatch, tmp_path_factory):
    """Tests must pass with no data set, so hide any that this machine has."""
    monkeypatch.setenv("XLC_DATA", str(tmp_path_factory.getbasetemp() / "no-data"))


@pytest.fixture(scope="session")
def digits():
    from xlc_helpers import data

    return data.load("digits")


@pytest.fixture(scope="session")
def _release_copy(tmp_path_factory):
    from .release import programs

    folder = tmp_path_factory.mktemp("release") / "stored"
    shutil.copytree(Path(__file__).parent / "release/4971b4c", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        programs.write_patterned_weights()
    return folder


@pytest.fixture
def stored(_release_copy, monkeypatch):
    """Work in a copy of what release 4971b4c stored."""
    monkeypatch.chdir(_release_copy)
    monkeypatch.syspath_prepend(_release_copy)
    return _release_copy
