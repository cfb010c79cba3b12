"""Released names, flags and notebook parameters stay, and gain only what is optional."""

import json
from pathlib import Path

import pytest

from . import interface

ROOT = Path(__file__).parents[2]
RELEASED = json.loads((Path(__file__).parent / "4971b4c/interface.json").read_bytes())


def breaks(old, new):
    """Why a call that fitted the parameters ``old`` might not mean the same under ``new``."""
    if old is None:
        return []
    if new is None:
        return ["is no longer called"]
    found = []
    for k, (name, was) in enumerate(old.items()):
        kind, default = was.split(" ", 1)
        if kind.startswith("var_"):
            found += [] if was in new.values() else [f"lost *{name}"]
        elif name not in new:
            found.append(f"lost {name}")
        else:
            new_kind, new_default = new[name].split(" ", 1)
            if default not in (new_default, interface.REQUIRED):
                found.append(f"{name} defaults to {new_default}, not {default}")
            moved = kind != "keyword_only" and list(new).index(name) != k
            if moved or new_kind not in (kind, "positional_or_keyword"):
                found.append(f"{name} moved")
    added = {name: now.split(" ", 1) for name, now in new.items() if name not in old}
    return found + [
        f"needs {name}"
        for name, (kind, default) in added.items()
        if default == interface.REQUIRED and not kind.startswith("var_")
    ]


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        (lambda a, b=1, *, c=2: 0, False),
        (lambda a=0, b=1, d=3, c=2, **more: 0, False),
        (lambda a, d=3, b=1, *, c=2: 0, True),
        (lambda a, *, b=1, c=2: 0, True),
        (lambda a, b=2, *, c=2: 0, True),
        (lambda z, b=1, *, c=2: 0, True),
        (lambda a, b=1, *, c=2, d: 0, True),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(new, broken):
    old = interface.parameters(lambda a, b=1, *, c=2: 0)
    assert bool(breaks(old, interface.parameters(new))) == broken


def test_every_released_name_takes_the_calls_that_it_took():
    problems = []
    for name, old in RELEASED["signatures"].items():
        try:
            new = interface.parameters(interface.find(name))
        except (ImportError, AttributeError):
            problems.append(f"{name} is gone")
        else:
            problems += [f"{name} {reason}" for reason in breaks(old, new)]
    assert not problems, "\n".join(problems)


def test_released_classes_keep_their_attributes():
    for name, old in RELEASED["attributes"].items():
        now = interface.find(name)
        assert not set(old) - {*interface.attributes(now), *dir(now)}, name


def test_commands_keep_their_flags_and_defaults():
    now = interface.commands()
    for command, old in RELEASED["commands"].items():
        assert {flag: now[command].get(flag) for flag in old} == old, command
        assert interface.REQUIRED not in [v for k, v in now[command].items() if k not in old]


@pytest.mark.parametrize(("name", "old"), RELEASED["notebooks"].items(), ids=RELEASED["notebooks"])
def test_notebooks_keep_their_names_parameters_and_defaults(name, old):
    now = interface.notebook_parameters(ROOT / name)
    assert {parameter: now.get(parameter) for parameter in old} == old
