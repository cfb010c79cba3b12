"""Named data sets, from miniature copies on disk and on a local server."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets

from xlc_helpers import data
from xlc_helpers.data import downloads, named

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 3, 32, 32), dtype=np.uint8)
LABELS = np.array([3, 0, 9, 3], dtype=np.uint8)
EXPECTED = torch.from_numpy(PIXELS) / 255


def md5(content):
    return hashlib.md5(content).hexdigest()


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """Point every download at a local server, which serves the returned dict of files."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path[1:] in files else 404)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(files.get(self.path[1:], b""))

        def log_message(self, *arguments):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setenv("XLC_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    for source, key in [(datasets.CIFAR10, "labels"), (datasets.CIFAR100, "fine_labels")]:
        batch = pickle.dumps({"data": PIXELS.reshape(4, -1), key: LABELS.tolist()})
        meta = pickle.dumps({source.meta["key"]: list("abcdefghij")})
        content = {"train": batch, "test": batch, source.meta["filename"]: meta}
        files[source.filename] = tar({f"{source.base_folder}/{k}": v for k, v in content.items()})
        monkeypatch.setattr(source, "url", url + source.filename)
        monkeypatch.setattr(source, "tgz_md5", md5(files[source.filename]))
        monkeypatch.setattr(source, "train_list", [["train", md5(batch)]])
        monkeypatch.setattr(source, "test_list", [["test", md5(batch)]])
        monkeypatch.setitem(source.meta, "md5", md5(meta))

    images = struct.pack(">4i", 0x803, 4, 32, 32) + PIXELS[:, 0].tobytes()
    labels = struct.pack(">2i", 0x801, 4) + LABELS.tobytes()
    names = [name for name, _ in datasets.MNIST.resources]
    files |= {name: gzip.compress(images if "images" in name else labels) for name in names}
    monkeypatch.setattr(datasets.MNIST, "mirrors", [url])
    monkeypatch.setattr(datasets.MNIST, "resources", [(name, md5(files[name])) for name in names])

    jpeg = io.BytesIO()
    Image.new("L", (8, 8), 255).save(jpeg, "JPEG")
    places = [f"{s}/{c}/a.jpeg" for s in ("train", "val") for c in ("n01440764", "n02102040")]
    archive = files["imagenette2-320.tgz"] = tar(
        {f"imagenette2-320/{p}": jpeg.getvalue() for p in places}
    )
    entry = (url + "imagenette2-320.tgz", "imagenette2-320.tgz", md5(archive))
    monkeypatch.setattr(downloads, "_IMAGENETTE", entry)
    yield files
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("name", "x", "y"),
    [
        ("cifar10", EXPECTED, LABELS),
        ("CIFAR-100", EXPECTED, LABELS),
        ("mnist", EXPECTED[:, :1], LABELS),
        ("imagenette", torch.ones(2, 3, 8, 8), np.arange(2)),
    ],
)
def test_download_once_then_read_the_copy(served, name, x, y):
    for _ in range(2):
        found = data.load(name)
        torch.testing.assert_close(found.x_train, x)
        assert found.y_test.tolist() == y.tolist()
        served.clear()


@pytest.mark.parametrize("name", ["cifar10", "mnist", "imagenette"])
def test_a_failed_download_says_what_to_put_where_and_that_works(served, tmp_path, name):
    whole = dict(served)
    served.update({file: content[:-9] for file, content in whole.items()})
    with pytest.raises(ValueError, match="downloading it failed") as error:
        data.load(name)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"]
    served.clear()
    places = [
        tmp_path / line.split(" as ")[1]
        for line in str(error.value).splitlines()
        if " as /" in line
    ]
    for place in places:
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(whole[place.name][:-9])
    with pytest.raises(ValueError, match="its archive is damaged"):
        data.load(name)
    for place in places:
        place.write_bytes(whole[place.name])
    assert len(data.load(name).y_train) in (2, 4)


def test_a_tampered_pickle_is_never_opened(tmp_path):
    data.load("cifar10")
    marker = tmp_path / "opened"
    (tmp_path / "cifar-10-batches-py" / "train").write_bytes(
        b"cos\nmkdir\n(V%b\ntR." % bytes(marker)
    )
    with pytest.raises(ValueError, match="train: it is missing or its checksum is wrong"):
        data.load("cifar10")
    assert not marker.exists()


def test_truncated_idx_file_is_named(tmp_path):
    data.load("mnist")
    path = tmp_path / "MNIST" / "raw" / "t10k-images-idx3-ubyte"
    path.write_bytes(path.read_bytes()[:-1024])
    with pytest.raises(ValueError, match="t10k-images-idx3-ubyte: it has 3,088 bytes, not 4,112"):
        data.load("mnist")


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_binary_layout_is_read_directly(served, tmp_path, monkeypatch, name):
    served.clear()
    folder, label_bytes, splits = named._CIFAR_BINARY[name]
    small = [dict.fromkeys(split, 4) for split in splits]
    monkeypatch.setitem(named._CIFAR_BINARY, name, (folder, label_bytes, small))
    coarse = np.ones((4, label_bytes - 1), np.uint8)
    rows = np.c_[coarse, LABELS, PIXELS.reshape(4, -1)]
    (tmp_path / folder).mkdir()
    for file in (*splits[0], *splits[1]):
        rows.tofile(tmp_path / folder / file)
    found = data.load(name)
    torch.testing.assert_close(found.x_test, EXPECTED)
    assert found.y_train.tolist() == LABELS.tolist() * len(splits[0])
    rows[:3].tofile(tmp_path / folder / file)  # Cut exactly between two images.
    with pytest.raises(ValueError, match=f"{file}: it has"):
        data.load(name)
