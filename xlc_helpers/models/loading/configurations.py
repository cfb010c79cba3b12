"""The preprocessing that timm, torchvision and the transformers library prescribe."""

import math
import warnings
from numbers import Real
from pathlib import Path
from typing import Any

from torch import nn

from xlc_helpers.models.loading.files import read_json
from xlc_helpers.models.preprocessing import Preprocessing

CONFIG_FILE, PROCESSOR_FILE = "config.json", "preprocessor_config.json"
# Pillow's codes, which transformers stores.
_RESAMPLING = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}
_UNSUPPORTED = ("do_flip_channel_order", "rescale_offset", "include_top", "do_pad")
_CONVNEXT_UNCROPPED = 384


def timm_preprocessing(model: nn.Module) -> Preprocessing:
    config: Any = getattr(model, "pretrained_cfg", None)
    if not config or "mean" not in config:
        return Preprocessing()
    name = ".".join(filter(None, [config.get("architecture"), config.get("tag")]))
    _require_numbers(config["mean"], config["std"], f"The configuration of {name}")
    height, width = config["input_size"][-2:]
    if height != width:
        warnings.warn(
            f"{name} takes images of {height} x {width} pixels. xlc resizes only to squares, so "
            "they are left at their size.",
            stacklevel=2,
        )
    first = next((m for m in model.modules() if isinstance(m, nn.Conv2d)), None)
    return Preprocessing(
        f"timm's configuration for {name}",
        width if height == width else None,
        config.get("crop_pct") or 1.0,
        config.get("interpolation", "bilinear"),
        tuple(config["mean"]),
        tuple(config["std"]),
        config.get("crop_mode") == "squash",
        channels=1 if first is not None and first.in_channels == 1 else None,
    )


def torchvision_preprocessing(weights: Any) -> Preprocessing:
    steps = weights.transforms()
    return Preprocessing(
        f"torchvision's configuration for {weights}",
        steps.crop_size[0],
        steps.crop_size[0] / steps.resize_size[0],
        steps.interpolation.value,
        tuple(steps.mean),
        tuple(steps.std),
    )


def is_timm_config(file: Path) -> bool:
    """Other trainers write a config.json too, and may even name an architecture in it."""
    config = read_json(file) if file.is_file() else {}
    return "architecture" in config and ("pretrained_cfg" in config or "mean" in config)


def processor_preprocessing(file: Path) -> Preprocessing | None:
    """What an image processor of the transformers library does, if ``file`` describes one."""
    config = read_json(file) if file.is_file() else {}
    # Of the processors that have no such switch, MobileViT's alone does not normalise.
    normalises = config.get("do_normalize", "do_flip_channel_order" not in config)
    if normalises and not (config.get("image_mean") and config.get("image_std")):
        return None
    try:
        # Pixels in [0, 1] are bytes over 255, where the processor multiplies bytes by its factor.
        gain = 255 * (
            config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
        )
        mean, std = (
            tuple(v / round(gain, 9) for v in (values if isinstance(values, list) else [values]))
            for values in ((config["image_mean"], config["image_std"]) if normalises else (0, 1))
        )
        size, crop, squash = _geometry(config, file)
        interpolation = _RESAMPLING[config.get("resample", 2)]
    except (TypeError, KeyError, ZeroDivisionError) as error:
        raise ValueError(f"{file} does not describe an image processor ({error!r}).") from error
    _require_numbers(mean, std, str(file))
    if unsupported := [name for name in _UNSUPPORTED if config.get(name)]:
        warnings.warn(
            f"{file.name} sets {unsupported[0]}, which xlc does not apply. Do it in the model.",
            stacklevel=2,
        )
    origin = f"the repository's {file.name}"
    return Preprocessing(origin, size, crop, interpolation, mean, std, squash)


def _require_numbers(mean: Any, std: Any, where: str) -> None:
    finite = all(isinstance(v, Real) and math.isfinite(v) for v in (*mean, *std))
    if not finite or 0 in std:
        raise ValueError(
            f"{where} has mean {mean} and std {std}. Make them finite numbers, and no std zero."
        )


def _geometry(config: dict[str, Any], file: Path) -> tuple[int | None, float, bool]:
    """The input's side, the share of the resized picture that it takes, and whether to squash."""
    kind = str(config.get("image_processor_type", config.get("feature_extractor_type"))).lower()
    stored = config.get("size") if config.get("do_resize", True) else None
    size, crop = _side(stored, file), _side(config.get("crop_size"), file)
    if crop and config.get("do_center_crop", True):
        # Before sizes were dicts, DeiT's and BEiT's one number meant both sides.
        both = "height" in stored if isinstance(stored, dict) else kind.startswith(("deit", "beit"))
        share = config.get("crop_pct") if kind.startswith("poolformer") else None
        return crop, (share or 1) * crop / (size or crop), both
    if size and kind.startswith("convnext"):
        small = size < _CONVNEXT_UNCROPPED
        return size, (config.get("crop_pct") or 224 / 256) if small else 1.0, not small
    keeps_shape = config.get("crop_pct") or (isinstance(stored, dict) and "height" not in stored)
    return size, config.get("crop_pct") or 1.0, bool(size) and not keeps_shape


def _side(size: Any, file: Path) -> Any:
    if not isinstance(size, dict):
        return size
    if size.get("height") != size.get("width"):
        warnings.warn(f"{file.name} asks for {size}, but xlc's inputs are square.", stacklevel=2)
    return size.get("shortest_edge", size.get("height"))
