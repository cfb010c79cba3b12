import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def _copy(tmp_path_factory):
    from . import programs

    folder = tmp_path_factory.mktemp("release") / "stored"
    shutil.copytree(Path(__file__).parent / "4971b4c", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        programs.write_patterned_weights()
    return folder


@pytest.fixture
def stored(_copy, monkeypatch):
    """Work in a copy of what the release stored."""
    monkeypatch.chdir(_copy)
    monkeypatch.syspath_prepend(_copy)
    return _copy
