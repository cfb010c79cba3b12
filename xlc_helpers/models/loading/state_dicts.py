"""Picking one network's tensors out of all that a training script saved."""

import re
import warnings
from collections.abc import Mapping
from typing import Any

from torch import Tensor

PART = "::"
MAX_NESTING = 32
_WRAPPERS = ("state_dict", "model_state_dict", "model", "net", "module")
_COMPILED = re.compile(r"(^|(?<=\.))_orig_mod\.")
_AVERAGE = "ema|swa|avg|averaged?|shadow|polyak"
_AVERAGED = re.compile(rf"(^|_)({_AVERAGE})(_|\d|$)", re.IGNORECASE)
# What a training wrapper holds beside the network.
_COMPANION = re.compile(
    rf"(^|_)({_AVERAGE}|teacher|momentum|loss(es)?|criterion|metrics?)(_|\d|$)", re.IGNORECASE
)
# The tensors of LoRA and its kin, as PEFT, diffusers, kohya and LyCORIS name them.
_ADAPTER = re.compile(
    r"(^|[._])lora[._]|(hada|lokr)_w\d|ia3_l|oft_(r|blocks)\b|vera_lambda|prompt_embeddings"
    r"|linear_[ab]_[qkvo]\b|adapter[._](down|up)",
    re.IGNORECASE,
)


def choose(stored: Any, part: str | None, source: str) -> Any:
    """The set of weights called ``part``: a key at any depth of wrapping, or a prefix of keys."""
    if part is None:
        return stored
    known: list[str] = []
    for level in _levels(stored, source):
        if isinstance(level.get(part), Mapping):
            return level[part]
        prefix = f"{part}."
        if inner := {k[len(prefix) :]: v for k, v in level.items() if str(k).startswith(prefix)}:
            return inner
        known += _sets(level) or {str(key).partition(".")[0] for key in _layers(level)}
    raise ValueError(f"{source} holds no weights called {part!r}. It has {sorted(known)[:12]}.")


def tidy_state_dict(stored: object, source: str) -> dict[str, Tensor]:
    """Turn what a training script saved into a plain state dict."""
    levels = _levels(stored, source)
    for level in levels[:-1]:
        read = _wrapped(level)
        if others := [name for name in _sets(level) if name != read]:
            warnings.warn(
                f"{_brief(source)} holds several sets of weights. {read!r} was read, and not "
                f"{', '.join(map(repr, others))}. For another, add {PART}{others[0]} to its path.",
                stacklevel=2,
            )
    inner = levels[-1] if levels else {}
    state = {
        _COMPILED.sub("", str(k)): _plain(v) for k, v in inner.items() if isinstance(v, Tensor)
    }
    bytes_wide = [key for key in _layers(inner) if inner[key].element_size() == 1]
    if any(inner[key].is_floating_point() for key in bytes_wide) and any(
        "scale" in k for k in state
    ):
        raise ValueError(
            f"{source} holds 8-bit floats such as {bytes_wide[0]!r}, with scales that each library "
            "applies in its own way. Dequantise the model with that library, and save it again."
        )
    if (sets := _sets(inner)) and not _layers(inner):
        raise ValueError(
            f"{source} does not hold one state dict, but several: {sets[:8]}. Choose one, as by "
            f"adding {PART}{sets[0]} to its path."
        )
    if not state:
        found = list(inner)[:8] if levels else type(stored).__name__
        raise ValueError(
            f"{source} does not hold one state dict (found {found}). Save model.state_dict()."
        )
    while all(key.startswith("module.") for key in state):
        state = {key.removeprefix("module."): value for key, value in state.items()}
    return _apply_masks(state)


def without_companions(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Leave out an averaged copy, a teacher, a loss or a metric, if a network remains."""
    kept = {k: v for k, v in state.items() if not _COMPANION.search(k.partition(".")[0])}
    return kept if _layers(kept) else dict(state)


def warn_set_aside(aside: Mapping[str, Tensor], source: str) -> None:
    if names := list(dict.fromkeys(key.partition(".")[0] for key in aside)):
        copy = next((key.partition(".")[0] for key in _layers(aside)), None)
        warnings.warn(
            f"{source} also holds tensors under {', '.join(map(repr, names[:8]))}, which were set "
            "aside as no part of the network."
            + f" If they are another copy of it, add {PART}{copy} to its path to read that."
            * bool(copy),
            stacklevel=2,
        )


def copies_problem(state: Mapping[str, Tensor], source: str) -> str | None:
    """Says so if the layers are two or more of one network, whatever each copy is called."""
    layers = {key: key.split(".") for key in _layers(state)}
    levels = enumerate(zip(*layers.values(), strict=False), 1)
    depth = next((k for k, names in levels if len(set(names)) > 1), 0)
    groups: dict[str, set[Any]] = {}
    for key, parts in layers.items():
        groups.setdefault(".".join(parts[:depth]), set()).add((*parts[depth:], state[key].shape))
    first, *others = groups.values() or [set()]
    # Numbered parts that match are the blocks of one network.
    numbered = len({re.sub(r"\d", "", name) for name in groups}) == 1
    if numbered or len(first) < 2 or any(other != first for other in others):
        return None
    return (
        f"{source} seems to hold copies of one network, under {list(groups)}. To read one, add "
        f"{PART}{next(iter(groups))} to its path."
    )


def adapter_problem(state: Mapping[str, Tensor], source: str, named: bool = False) -> str | None:
    """``named`` says that the file's name has already shown it to be an adapter."""
    if (key := next((key for key in state if named or _ADAPTER.search(key)), None)) is None:
        return None
    return (
        f"{source} holds a LoRA adapter, or one like it ({key!r}). Its factors are a change to "
        "another network's layers, and not layers. Merge it into its base model, as with PEFT's "
        "merge_and_unload(), and save the result."
    )


def require_no_nan(state: Mapping[str, Tensor], source: str) -> None:
    """Infinities are let through outside weights and biases, since attention masks hold them."""
    for key, value in state.items():
        if not value.is_floating_point() or value.numel() == 0 or value.sum().isfinite():
            continue
        bad = ~value.isfinite() if key.endswith(("weight", "bias")) else value.isnan()
        if count := int(bad.sum()):
            raise ValueError(
                f"{source} holds NaN or infinite weights: {count:,} of the {value.numel():,} in "
                f"{key!r}. Training probably diverged; use an earlier checkpoint."
            )


def _brief(source: str) -> str:
    """Warnings go into records, which are shared, so they name no folder."""
    return re.split(r"[/\\]", source)[-1]


def _levels(stored: object, source: str) -> list[Mapping[Any, Any]]:
    """The checkpoint, then each wrapper inside it, down to the state dict."""
    levels = [stored] if isinstance(stored, Mapping) else []
    while levels and (key := _wrapped(levels[-1])) is not None:
        if len(levels) > MAX_NESTING:
            raise ValueError(f"{source} nests over {MAX_NESTING} deep. Save model.state_dict().")
        levels.append(levels[-1][key])
    return levels


def _wrapped(stored: Mapping[Any, Any]) -> Any:
    """The key of the state dict inside: a usual name, or the only one that is not an average."""
    sets = _sets(stored)
    usual = [key for key in _WRAPPERS if isinstance(stored.get(key), Mapping) and stored[key]]
    # A usual name may also hold the model's settings, with the weights under another.
    if named := [key for key in usual if key in sets or not sets]:
        return named[0]
    plain = [key for key in sets if not _AVERAGED.search(str(key))] or sets
    return plain[0] if len(plain) == 1 and not _layers(stored) else None


def _sets(stored: Mapping[Any, Any], depth: int = 3) -> list[Any]:
    """The keys under which there are weights. An optimiser's moments do not count."""
    return [
        key
        for key, value in stored.items()
        if isinstance(value, Mapping)
        and "param_groups" not in value
        and not str(key).lower().startswith("opt")
        and (_layers(value) or "shadow_params" in value or (depth and _sets(value, depth - 1)))
    ]


def _layers(stored: Mapping[Any, Any]) -> list[Any]:
    return [key for key, value in stored.items() if isinstance(value, Tensor) and value.ndim >= 2]


def _plain(tensor: Tensor) -> Tensor:
    tensor = tensor.detach().to_dense()
    if tensor.is_quantized:
        return tensor.dequantize()
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor


def _apply_masks(state: dict[str, Tensor]) -> dict[str, Tensor]:
    out = {}
    for key, value in state.items():
        name, _, ending = key.rpartition("_")
        if ending == "orig" and f"{name}_mask" in state:
            out[name] = value * state[f"{name}_mask"]
        elif not (ending == "mask" and f"{name}_orig" in state):
            out[key] = value
    return out
