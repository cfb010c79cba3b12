import pytest
import timm
import torch
import torchvision

from xlc_helpers import features
from xlc_helpers.models import cnn, cnn_small
from xlc_helpers.models.loading import architectures


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    peer = torchvision.models.resnet18(num_classes=7).eval()
    file = tmp_path_factory.mktemp("weights") / "resnet.pt"
    torch.save({"state_dict": {f"module.{k}": v for k, v in peer.state_dict().items()}}, file)
    return peer, file


def test_a_torchvision_file_gives_torchvisions_outputs(resnet):
    peer, file = resnet
    model = cnn.load("resnet18", weights=file, size=48)
    grey = torch.rand(2, 1, 12, 12, generator=torch.Generator().manual_seed(0))
    rgb = torchvision.transforms.functional.resize(grey.repeat(1, 3, 1, 1), [48, 48])
    x = torchvision.transforms.functional.normalize(
        rgb, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    )
    torch.testing.assert_close(model(grey), peer(x), atol=1e-4, rtol=1e-4)
    taps = next(features.stream(model, grey, cnn.default_taps(model)))
    assert [tap.shape[1] for tap in taps.values()] == [64, 64, 128, 256, 512]
    assert all(tap.min() == 0 for tap in list(taps.values())[1:])


def test_vgg19_takes_torchvisions_layout_and_is_tapped_after_each_block():
    with torch.device("meta"):
        model, peer = timm.create_model("vgg19"), torchvision.models.vgg19()
    state = architectures._as_timm_vgg(peer.state_dict(), model)
    assert {k: v.shape for k, v in state.items()} == {
        k: v.shape for k, v in model.state_dict().items()
    }
    assert cnn.default_taps(model) == [f"features.{k}" for k in (3, 8, 17, 26, 35)]


def test_missing_weights_are_an_error(resnet, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="no weights file"):
        cnn.load("resnet18", weights=tmp_path / "absent.pt")
    partial = {k: v for k, v in resnet[0].state_dict().items() if k != "layer2.0.conv1.weight"}
    torch.save(partial, tmp_path / "partial.pt")
    with pytest.raises(ValueError, match=r"1 tensors.*layer2\.0\.conv1"):
        cnn.load("resnet18", weights=tmp_path / "partial.pt")
    with pytest.raises(ValueError, match="Unknown architecture"):
        cnn.load("resnet19")

    def offline(*args, **options):
        assert options["pretrained"]
        raise OSError

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(ValueError, match="Could not get pretrained weights"):
        cnn.load("vgg19")


def test_the_stand_in_is_vgg19_at_a_quarter_of_the_width():
    with torch.device("meta"):
        full = torchvision.models.vgg19()
    small = cnn_small.vgg19_quarter(3, 10)
    widths = [
        [layer.out_channels for layer in net.modules() if isinstance(layer, torch.nn.Conv2d)]
        for net in (small, full)
    ]
    assert [4 * width for width in widths[0]] == widths[1]
    assert len(cnn.default_taps(small)) == 5


def test_the_small_network_learns_the_digits_without_touching_the_global_seed(digits):
    state = torch.get_rng_state()
    net = cnn_small.train(cnn_small.digits_cnn(), digits.x_train, digits.y_train, epochs=3)
    assert cnn_small.accuracy(net, digits.x_test, digits.y_test) > 85
    assert torch.equal(state, torch.get_rng_state())
