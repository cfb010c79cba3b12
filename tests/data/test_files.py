import zipfile

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits

from xlc_helpers import data

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 3, 5, 6), dtype=np.uint8)
LABELS = np.arange(12) % 3


def npz(tmp_path, x=PIXELS, y=LABELS, **more):
    np.savez(
        tmp_path / "mine.npz", **({"x_train": x, "y_train": y, "x_test": x, "y_test": y} | more)
    )
    return tmp_path / "mine.npz"


def test_digits_are_scikit_learns_in_two_disjoint_splits(digits):
    source = load_digits()
    expected = sorted(map(tuple, np.c_[source.data, source.target]))
    x, y = torch.cat([digits.x_train, digits.x_test]), torch.cat([digits.y_train, digits.y_test])
    assert sorted(map(tuple, np.c_[16 * x.flatten(1).numpy(), y.numpy()])) == expected
    assert (digits.shape, digits.n_classes, len(digits.y_test)) == ((1, 8, 8), 10, 362)


@pytest.mark.parametrize(
    "x",
    [
        PIXELS,
        PIXELS.transpose(0, 2, 3, 1),
        PIXELS / 255,
        PIXELS.astype(">i4"),
        np.asfortranarray(PIXELS),
    ],
    ids=["nchw", "nhwc", "float", "big-endian", "fortran"],
)
@pytest.mark.parametrize(
    "y",
    [
        LABELS,
        LABELS[:, None],
        7 + 2 * LABELS,
        np.eye(3)[LABELS],
        1.0 * LABELS,
        np.array(list("abc"))[LABELS],
    ],
    ids=["plain", "column", "offset", "one-hot", "float", "names"],
)
@pytest.mark.filterwarnings("ignore:.*are renumbered")
def test_every_layout_gives_the_same_tensors(tmp_path, x, y):
    found = data.load(npz(tmp_path, x, y))
    torch.testing.assert_close(found.x_train, torch.from_numpy(PIXELS) / 255)
    torch.testing.assert_close(found.y_test, torch.from_numpy(LABELS))


def test_greyscale_and_flat_arrays_get_a_channel(tmp_path):
    assert data.load(npz(tmp_path, PIXELS[:, 0])).shape == (1, 5, 6)
    assert data.load(npz(tmp_path, PIXELS[:, 0, 0])).shape == (1, 1, 6)


@pytest.mark.filterwarnings("ignore:.*are renumbered")
def test_a_class_missing_from_one_split_keeps_its_number(tmp_path):
    with pytest.warns(UserWarning, match="no example of the classes '1', '2'"):
        found = data.load(npz(tmp_path, y=LABELS + 1, y_test=np.full(12, 3)))
    assert found.classes == ("1", "2", "3") and found.y_test.tolist() == [2] * 12


def test_one_pair_of_arrays_is_split(tmp_path):
    np.savez(tmp_path / "pair.npz", X=PIXELS, y=LABELS)
    found = data.load(tmp_path / "pair.npz")
    assert not found.has_split and len(found.y_train) == 9
    torch.testing.assert_close(found.x_test, torch.from_numpy(PIXELS[3:6]) / 255)


def test_limit_is_balanced_and_size_crops_the_centre(tmp_path):
    x = np.zeros((12, 1, 4, 8), np.uint8)
    x[..., 2:6] = 255
    found = data.load(npz(tmp_path, x, np.sort(LABELS)), size=2, limit=(6, 3))
    assert found.y_train.tolist() == [0, 0, 1, 1, 2, 2] and found.y_test.tolist() == [0, 1, 2]
    torch.testing.assert_close(found.x_train, torch.ones(6, 1, 2, 2))


def test_fingerprint_follows_the_content_alone(tmp_path):
    first = data.load(npz(tmp_path)).fingerprint
    assert data.load(npz(tmp_path, PIXELS.transpose(0, 2, 3, 1))).fingerprint == first
    edited = PIXELS.copy()
    edited[-1, -1, -1, -1] ^= 1
    assert data.load(npz(tmp_path, x_test=edited)).fingerprint != first
    assert data.load(npz(tmp_path, y_train=LABELS[::-1])).fingerprint != first


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS * 1.0}, "floats in"),
        ({"x": PIXELS * np.nan}, "NaN"),
        ({"y": LABELS[1:]}, "12 images but 11 labels"),
        ({"y": LABELS / 2}, "whole numbers"),
        ({"x_test": PIXELS[..., :4]}, "but test images"),
        ({"y": np.array([{}] * 12)}, "plain arrays"),
        ({"x": PIXELS[:, :, :3, :3]}, "NCHW or NHWC"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, message):
    with pytest.raises(ValueError, match=f"mine.npz.*{message}"):
        data.load(npz(tmp_path, **arrays))


def test_truncated_missing_and_misspelt_sources_are_named(tmp_path):
    path = npz(tmp_path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match=r"mine\.npz is truncated"):
        data.load(path)
    np.savez(path, images=PIXELS)
    with pytest.raises(ValueError, match=r"holds the arrays \['images'\]"):
        data.load(path)
    with pytest.raises(ValueError, match="Did you mean 'cifar10'"):
        data.load("cifar1o")
    with pytest.raises(ValueError, match="smaller size= or limit="):
        data.load("digits", size=100_000)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "keys",
    [
        "x_train y_train x_test y_test",
        "x y x_test y_test",
        "X Y X_val Y_val",
        "train_images train_labels test_images test_labels",
        "trainX trainY testX testY",
        "train-data train-target valid-data valid-target",
        "images labels images_test labels_test",
        "train_set_x train_set_y test_set_x test_set_y",
        "Xtr ytr Xte yte",
    ],
)
def test_a_split_is_found_under_any_usual_name(tmp_path, keys):
    arrays = PIXELS[:9], LABELS[:9], PIXELS[9:], LABELS[9:]
    np.savez(tmp_path / "mine.npz", **dict(zip(keys.split(), arrays, strict=True)))
    found = data.load(tmp_path / "mine.npz")
    assert found.has_split and found.y_train.tolist() == LABELS[:9].tolist()
    torch.testing.assert_close(found.x_test, torch.from_numpy(PIXELS[9:]) / 255)


def saved(tmp_path, keys):
    np.savez(tmp_path / "mine.npz", **{k: LABELS if "y" in k else PIXELS for k in keys.split()})
    return tmp_path / "mine.npz"


def test_the_test_split_is_preferred_to_the_validation_split(tmp_path):
    assert len(data.load(npz(tmp_path, x_val=PIXELS[:3], y_val=LABELS[:3])).y_test) == 12


@pytest.mark.parametrize(
    ("keys", "unread", "n_test"),
    [
        ("x y x_test", "x_test", 3),
        ("x y x_holdout y_holdout", "x_holdout', 'y_holdout", 3),
        ("x y x_train y_train x_test y_test", "x', 'y", 12),
        ("x_train y_train x_val y_val x_test", "x_test", 12),
    ],
)
def test_arrays_that_may_be_a_split_are_not_passed_over_in_silence(tmp_path, keys, unread, n_test):
    with pytest.warns(UserWarning, match=rf"\['{unread}'\] were not"):
        assert len(data.load(saved(tmp_path, keys)).y_test) == n_test


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("x_train y_train x_test", "It needs"),
        ("x_train x_test y_test", "It needs"),
        ("x x_test y_test", "no training data"),
        ("data images y", "data and images, and either"),
        ("x X y", "X and x, and either"),
    ],
)
def test_half_a_split_or_two_candidates_are_refused(tmp_path, keys, message):
    with pytest.raises(ValueError, match=message):
        data.load(saved(tmp_path, keys))


def test_a_header_that_declares_terabytes_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.delattr(np.lib.format, "read_array")
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        for name in ("x.npy", "y.npy"):
            with archive.open(name, "w") as file:
                header = {"descr": "|u1", "fortran_order": False, "shape": (10**9, 3, 32, 32)}
                np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match="declares 3,072,000,000,000 bytes"):
        data.load(tmp_path / "huge.npz")


def test_whole_arrays_larger_than_memory_are_refused_unread(tmp_path, monkeypatch):
    path = npz(tmp_path)
    monkeypatch.delattr(np.lib.format, "read_array")
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 2000}))
    with pytest.raises(ValueError, match=r"mine\.npz declares need .* this machine has"):
        data.load(path)


@pytest.mark.parametrize("dark", [PIXELS > 127, PIXELS / 255 / 255], ids=["0 and 1", "twice"])
def test_a_split_on_another_scale_is_mentioned(tmp_path, dark):
    with pytest.warns(UserWarning, match=r"\(test\): the images are almost black"):
        data.load(npz(tmp_path, x_test=dark * 1))


def test_one_bright_image_does_not_hide_a_dark_split(tmp_path):
    with pytest.warns(UserWarning, match=r"\(test\): most of the images are almost black"):
        data.load(npz(tmp_path, x_test=np.r_[PIXELS[:1], PIXELS[1:] // 128]))


@pytest.fixture
def folder(tmp_path):
    images = {
        "a.PNG": Image.new("L", (9, 5), 51),
        "b.png": Image.new("RGBA", (4, 4), (51, 51, 51, 255)),
        "c.TIFF": Image.new("CMYK", (6, 7), (204, 204, 204, 0)),
        "d.png": Image.fromarray(np.full((5, 5), 51 * 257, np.uint16)),
        "nested/e.gif": Image.new("RGB", (3, 8), (51, 51, 51)).quantize(),
    }
    for split in ("train", "Val"):
        for label in ("dog", "cat"):
            for name, image in images.items():
                (path := tmp_path / split / label / name).parent.mkdir(parents=True, exist_ok=True)
                image.save(path)
            for stray in (".DS_Store", "._a.png", "Thumbs.db"):
                (tmp_path / split / label / stray).write_text("not an image")
        (tmp_path / split / ".ipynb_checkpoints").mkdir()
    return tmp_path


def test_folder_of_mixed_images_and_stray_files(folder):
    found = data.load(folder, size=4)
    assert found.classes == ("cat", "dog") and found.y_test.tolist() == [0] * 5 + [1] * 5
    torch.testing.assert_close(found.x_train, torch.full((10, 3, 4, 4), 0.2))
    assert data.load(folder, limit=4).shape == (3, 224, 224)
    unsplit = data.load(folder / "train", size=4)
    assert (unsplit.has_split, len(unsplit.y_train), len(unsplit.y_test)) == (False, 8, 2)


def test_bad_folders_are_named(folder):
    path = folder / "train" / "cat" / "b.png"
    path.write_bytes(path.read_bytes()[:45])
    with pytest.raises(ValueError, match=r"b\.png is truncated"):
        data.load(folder, size=4)
    with pytest.raises(ValueError, match="two classes or more"), pytest.warns(match="no class"):
        data.load(folder / "train" / "dog")
