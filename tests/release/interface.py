"""Describing what programs rely on: signatures, flags and notebook parameters, as plain JSON."""

import ast
import importlib
import inspect
import json
from dataclasses import fields, is_dataclass
from functools import cached_property

import typer
from pydantic import BaseModel

REQUIRED = "required"


def find(name):
    """The object that a dotted name gives a program, which may have to import a submodule."""
    first, *rest = name.split(".")
    found = importlib.import_module(first)
    for part in rest:
        if inspect.ismodule(found) and not hasattr(found, part):
            found = importlib.import_module(f"{found.__name__}.{part}")
        else:
            found = getattr(found, part)
    return found


def parameters(thing):
    """``name: "kind default"`` for each parameter in order; None for what is not called."""
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        return {
            name: "keyword_only "
            + (REQUIRED if f.is_required() else _text(f.get_default(call_default_factory=True)))
            for name, f in thing.model_fields.items()
        }
    if not callable(thing) or (inspect.isclass(thing) and not inspect.isfunction(thing.__init__)):
        return None
    return {
        name: f"{p.kind.name.lower()} {REQUIRED if p.default is p.empty else _text(p.default)}"
        for name, p in inspect.signature(thing).parameters.items()
    }


def attributes(thing):
    """The public methods, properties and fields that a class gets from this package."""
    ours = [c for c in thing.__mro__ if c.__module__.startswith("xlc_helpers")]
    kinds = (property, cached_property, classmethod, staticmethod, thing)
    names = {n for c in ours for n, v in vars(c).items() if callable(v) or isinstance(v, kinds)}
    names |= {f.name for f in fields(thing)} if is_dataclass(thing) else set()
    return sorted(name for name in names if not name.startswith("_"))


def commands():
    """Each command's arguments by position, and its flags, with their defaults."""
    app = find("xlc_helpers.cli.main").__globals__["app"]
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        found[name] = {}
        for k, p in enumerate(command.params):
            flags = [flag for flag in (*p.opts, *p.secondary_opts) if flag.startswith("-")]
            for flag in flags or [f"argument {k + 1}"]:
                found[name][flag] = REQUIRED if p.required else str(p.default)
    return found


def cells(path):
    return json.loads(path.read_bytes())["cells"]


def notebook_parameters(path):
    tagged = [c for c in cells(path) if "parameters" in c["metadata"].get("tags", ())]
    statements = [s for cell in tagged for s in ast.parse("".join(cell["source"])).body]
    return {ast.unparse(s.targets[0]): ast.unparse(s.value) for s in statements}


def _text(default):
    plain = isinstance(default, str | int | float | tuple | list | dict | None)
    return repr(default) if plain else getattr(default, "__name__", type(default).__name__)
