"""Ordinary recipes against plain torch, and their checkpoints."""

import copy

import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from scipy import stats
from torchvision.transforms.v2 import functional as vision

from xlc_helpers import data, models, training
from xlc_helpers._device import generator
from xlc_helpers.training import augmentation, loop

SHAPE = (1, 8, 8)
NETWORKS = {
    "biased": lambda: models.MLP(SHAPE, 10, 3, 16, "relu", bias=True, scaling="symmetric"),
    "small_cnn": lambda: models.build("small_cnn", SHAPE, 10),
    "resnet20": lambda: models.build("resnet20", SHAPE, 10),
    "timm": lambda: models.build("test_resnet", SHAPE, 10),
}


@pytest.fixture(scope="module")
def small():
    return data.load("digits", limit=(96, 32))


def fit(net, dataset, **options):
    options = {"epochs": 3, "lr": 0.02, "batch_size": 32, "attack_steps": 2} | options
    return training.fit(net, dataset, device="cpu", progress=False, **options)


@pytest.mark.parametrize("schedule", ["constant", "cosine"])
@pytest.mark.parametrize(
    ("name", "peer", "options"),
    [
        ("adam", torch.optim.Adam, {}),
        ("adamw", torch.optim.AdamW, {}),
        ("sgd", torch.optim.SGD, {"momentum": 0.8}),
    ],
)
def test_a_recipe_is_torchs_optimiser_and_scheduler(small, name, peer, options, schedule):
    net = NETWORKS["biased"]()
    tensors = [each.detach().clone().requires_grad_() for each in net.parameters()]
    layers = [tensors[k : k + 2] for k in (0, 2, 4)]
    optimiser = peer(tensors, 0.02, weight_decay=0.1, **options)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 9)
    for epoch in (1, 2, 3):
        for batch in torch.randperm(96, generator=generator(0, 1, epoch)).split(32):
            a = 2 * small.x_train[batch].flatten(1) - 1
            for layer in layers:
                a = (z := F.linear(a, *layer)).relu()
            optimiser.zero_grad()
            F.cross_entropy(z, small.y_train[batch]).backward()
            optimiser.step()
            if schedule == "cosine":
                scheduler.step()
    fit(net, small, optimizer=name, schedule=schedule, weight_decay=0.1, **options)
    torch.testing.assert_close(list(net.parameters()), tensors, atol=2e-4, rtol=0)


def test_the_double_softmax_is_the_loss_of_a_network_that_ends_in_a_softmax(small):
    net = NETWORKS["biased"]()
    expected = F.cross_entropy(
        torch.nn.Sequential(net, torch.nn.Softmax(1))(small.x_train), small.y_train
    )
    history = fit(net, small, objective="double_softmax", batch_size=96).history
    assert history.objective_value[1] == pytest.approx(expected.item())
    assert history.objective_value[1] != pytest.approx(history.train_loss[0])


def test_crops_and_flips_are_torchvisions():
    x = torch.rand(40, 3, 32, 20, generator=generator(0))
    moves = augmentation.draw(40, x.shape[1:], True, generator(1))
    for image, found, (top, left, mirrored) in zip(
        x, augmentation.crop_and_flip(x, moves), moves.tolist(), strict=True
    ):
        expected = vision.crop(vision.pad(image, [2, 4]), top, left, 32, 20)
        assert torch.equal(found, vision.horizontal_flip(expected) if mirrored else expected)


def test_moves_are_uniform_and_each_can_be_had_alone():
    def draw(kind):
        return augmentation.draw(5000, (3, 32, 32), kind, generator(0))

    counts = draw(True).unique(dim=0, return_counts=True)[1]
    assert len(counts) == 9 * 9 * 2 and stats.chisquare(counts).pvalue > 0.01
    assert draw("flip").unique(dim=0).tolist() == [[4, 4, 0], [4, 4, 1]]
    assert len(draw("crop").unique(dim=0)) == 81 and not draw("crop")[:, 2].any()


@pytest.mark.parametrize("objective", ["natural", "trades"])
def test_augmentation_reaches_training_and_not_measurement(small, objective):
    nets = [models.MLP(SHAPE, 10, 2, 16) for _ in range(2)]
    plain, moved = (
        fit(net, small, objective=objective, augment=augment).history
        for net, augment in zip(nets, (False, True), strict=True)
    )
    assert plain.train_loss[0] == moved.train_loss[0] and plain.train_loss[3] < moved.train_loss[3]
    loss = F.cross_entropy(nets[1](small.x_train), small.y_train).item()
    assert moved.train_loss[3] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize(
    ("network", "options"),
    [
        ("small_cnn", {}),  # Its weights are channels_last, and Adam's step is fused.
        ("small_cnn", {"optimizer": "sgd", "objective": "trades", "augment": True}),
        ("resnet20", {"optimizer": "sgd", "schedule": "cosine", "augment": "crop"}),
        ("timm", {"optimizer": "adamw", "schedule": "cosine", "weight_decay": 0.05}),
        ("biased", {"optimizer": "sgd", "momentum": 0, "objective": "trades"}),
    ],
)
def test_every_recipe_resumes_exactly(small, tmp_path, monkeypatch, network, options):
    unbroken, path = NETWORKS[network](), tmp_path / "state.safetensors"
    history, real = fit(unbroken, small, **options).history, loop.train_epoch

    def dies_in_the_second_epoch(*arguments):
        loss = real(*arguments)
        if arguments[-1] == 2:
            raise KeyboardInterrupt
        return loss

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "train_epoch", dies_in_the_second_epoch)
        fit(NETWORKS[network](), small, checkpoint=path, **options)
    assert path.exists()
    resumed = NETWORKS[network]()
    again = fit(resumed, small, checkpoint=path, **options).history
    pd.testing.assert_frame_equal(again, history, check_exact=True)
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), atol=0, rtol=0)


def test_a_checkpoint_does_not_grow_with_the_epochs(small, tmp_path):
    sizes = []
    for epochs in (2, 40):
        path = tmp_path / f"{epochs}.safetensors"
        fit(models.MLP(SHAPE, 10, 2, 4), small, checkpoint=path, epochs=epochs)
        sizes.append(path.stat().st_size)
    assert abs(sizes[1] - sizes[0]) < 64


@pytest.mark.parametrize("name", ["state.safetensors", "state.safetensors.history"])
def test_no_flipped_bit_changes_what_is_resumed(small, tmp_path, name):
    net, path = models.MLP(SHAPE, 10, 2, 4), tmp_path / "state.safetensors"
    fit(copy.deepcopy(net), small, checkpoint=path, epochs=1)
    whole = (tmp_path / name).read_bytes()
    places = range(0, len(whole), len(whole) // 40)
    for place in places:
        (tmp_path / name).write_bytes(
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        )
        with pytest.raises(ValueError, match="damaged"):
            fit(copy.deepcopy(net), small, checkpoint=path, epochs=1)


def test_a_line_of_history_that_was_never_checkpointed_is_dropped(small, tmp_path):
    path = tmp_path / "state.safetensors"
    history = fit(models.MLP(SHAPE, 10, 2, 4), small, checkpoint=path).history
    with path.with_name(f"{path.name}.history").open("a") as file:
        file.write('{"epoch": 4, "objec')
    again = fit(models.MLP(SHAPE, 10, 2, 4), small, checkpoint=path).history
    pd.testing.assert_frame_equal(again, history, check_exact=True)


def test_a_checkpoint_of_another_scaling_is_refused(small, tmp_path):
    path = tmp_path / "state.safetensors"
    fit(models.MLP(SHAPE, 10, 2, 4, scaling="unit"), small, checkpoint=path)
    with pytest.raises(ValueError, match="differs in scaling"):
        fit(models.MLP(SHAPE, 10, 2, 4), small, checkpoint=path)


def test_progress_is_shown(small, capsys):
    training.fit(NETWORKS["small_cnn"](), small, device="cpu", epochs=2)
    assert "2/2" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "sdg"}, "Did you mean 'sgd'"),
        ({"momentum": 0.5}, "no effect unless optimizer is sgd"),
        ({"schedule": "step"}, "constant, cosine"),
        ({"augment": "mixup"}, "crop, flip"),
    ],
)
def test_bad_recipes_are_named(small, options, message):
    with pytest.raises(ValueError, match=message):
        fit(NETWORKS["biased"](), small, **options)
