"""The audit from end to end: open every model, check it, then measure within the time."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from xlc_helpers import records
from xlc_helpers._device import resolve, seeded
from xlc_helpers._paths import without_folders
from xlc_helpers._warnings import collecting
from xlc_helpers.audit.accuracy import risk_table
from xlc_helpers.audit.budget import Budget
from xlc_helpers.audit.curvature import curvature_table
from xlc_helpers.audit.features import choose_taps, feature_table
from xlc_helpers.audit.findings import NOTE, WARNING, Note
from xlc_helpers.audit.held_out import CAVEATS, unseen_part, with_bounds
from xlc_helpers.audit.jacobian import jacobian_table
from xlc_helpers.audit.options import AuditOptions
from xlc_helpers.audit.report import Report, shareable
from xlc_helpers.audit.robust import robust_table
from xlc_helpers.audit.samples import Data
from xlc_helpers.audit.subject import Subject, join
from xlc_helpers.audit.weights import weight_summary, weight_tables
from xlc_helpers.data.loading import Source as DataSource
from xlc_helpers.data.loading import TableSource
from xlc_helpers.features.taps import Tap
from xlc_helpers.models.loading.sources import Opened, Source, open_model
from xlc_helpers.models.reading.folding import folded
from xlc_helpers.models.reading.graph import Graph, Unreadable
from xlc_helpers.models.reading.layout import Layout
from xlc_helpers.models.reading.pairs import find_layout, layout_of
from xlc_helpers.models.reading.recording import record

Names = str | Sequence[str] | None
Tables = dict[str, pd.DataFrame]


def run(
    *models: Source,
    arch: Names = None,
    data: DataSource | None = None,
    target: str | None = None,
    labels: TableSource | None = None,
    splits: TableSource | None = None,
    test: DataSource | None = None,
    names: Names = None,
    device: str = "auto",
    progress: bool = False,
    **options: Any,
) -> Report:
    """Audit one model, or compare several. The report displays itself in a notebook.

    A model is a module, a state dict, a run folder, a weights file, a timm name,
    ``torchvision:NAME`` or ``hf-hub:ID``. A module is used as it is, on its own device.

    The options, with their defaults:

    - ``minutes=10``: the time to which samples are sized. The weights are always read in full.
    - ``limit=None``: the most examples that any measurement uses.
    - ``size``, ``mean``, ``std``: preprocessing, in place of what the model's files state.
    - ``norm="l2"``, ``eps``: the attack's norm and radii, in the units of the data.
    - ``clip=True``: whether attacked images stay in [0, 1]. Other data are never clipped.
    - ``effort="auto"``: that of ``robustness.worst_case``; standard, or quick if time is short.
    - ``gamma=0.1``: the margin of the margin risk.
    - ``layers=None``: the modules whose outputs are described.
    - ``classes=None``: the data's classes in the order of the model's outputs, or a file of them.
    - ``seed=0``: fixes the order of the examples, the attacks and the nulls.

    Args:
        *models: One model or more.
        arch: The architecture of weights that do not name it, by name or as ``module:callable``:
            one for all models, or one for each.
        data: Anything that ``data.load`` takes. With None, only the weights are examined.
        target: A table's column of classes.
        labels: A table that gives each image of a folder its class.
        splits: A table that gives each image of a folder its split.
        test: The test split, if ``data`` is the training split alone.
        names: A label for each model.
        device: ``"cpu"``, a GPU such as ``"cuda"``, or ``"auto"``, for models that are loaded here.
        progress: Whether to print each stage as it begins.
        **options: Those listed above. ``eps`` is one length or several, as for ``robustness.pgd``.

    Example:
        >>> report = audit.run(net, names="mine")
        >>> report.tables["models"].model.tolist(), len(report.tables["pairs"])
        (['mine'], 1)
    """
    how = {"target": target, "labels": labels, "splits": splits, "test": test}
    return Audit(models, arch, data, names, device, AuditOptions(**options), **how).measure(
        progress
    )


@dataclass
class Case:
    """One model. ``graph`` is its only reading, which the pairs and the proof share."""

    name: str
    opened: Opened
    layout: Layout
    notes: list[Note]
    subject: Subject | None = None
    graph: Graph | None = None
    taps: Sequence[Tap] = ()


class Audit:
    """Models that have been opened and checked against the data. Nothing is measured yet."""

    def __init__(
        self,
        models: Sequence[Source],
        arch: Names,
        data: DataSource | None,
        names: Names,
        device: str,
        options: AuditOptions,
        **how: Any,
    ) -> None:
        if not models:
            raise ValueError("Give at least one model to audit.")
        how = {name: value for name, value in how.items() if value is not None}
        idle = [*how, *options.model_dump(exclude_defaults=True, exclude={"minutes", "seed"})]
        if data is None and idle:
            raise ValueError(f"{idle[0]} has no effect without data. Give --data, or leave it out.")
        archs, labels = _each("arch", arch, len(models)), _each("names", names, len(models))
        given = (*models, *labels, data, *how.values())
        paths = [Path(each).expanduser() for each in given if isinstance(each, str | os.PathLike)]
        self.paths = [*paths, *map(Path.absolute, paths), *map(Path.resolve, paths)]
        self.options, self.device = options, resolve(device)
        if names is not None and len(set(labels := without_folders(labels, paths))) < len(models):
            raise ValueError("names must give each model a name of its own.")

        load = cache(partial(Data, data, **how))  # type: ignore[arg-type]
        order = None if options.classes is None else tuple(options.classes)

        def sizes() -> tuple[tuple[int, ...], int] | None:
            if data is None:
                return None
            shape, size = load(order).source.shape, options.size
            return (shape[0], size, size) if size else shape, len(load(order).classes)

        opened, warned = [], []
        for model, each in zip(models, archs, strict=True):
            with collecting() as own:
                opened.append(open_model(model, each, sizes))
            warned.append(own)
        if arch is not None and not any(each.used_arch for each in opened):
            raise ValueError(f"{opened[0].name} brings its own architecture, so leave arch out.")
        with collecting() as of_data:
            try:
                self.data = None if data is None else load(order)
            except ValueError:  # Folders named 0 to 11 need an order, which the model may state.
                if order or not opened[0].classes:
                    raise
                self.data = load(opened[0].classes)
        labels = labels if names is not None else _distinct(models, opened)
        self.cases = []
        for label, model, each, earlier in zip(labels, models, opened, warned, strict=True):
            # A model's own random layers must not move the reader's random stream.
            with collecting() as later, seeded(options.seed, self.device):
                self.cases.append(case := self._case(label, model, each))
            case.notes += [(NOTE, text) for text in of_data]  # These are no fault of the model.
            case.notes += [(WARNING, text) for text in (*earlier, *later)]

    def measure(self, progress: bool) -> Report:
        budget, found = Budget(60 * self.options.minutes), {}
        for k, case in enumerate(self.cases):
            say = partial(print, f"{case.name}:", flush=True) if progress else lambda _: None
            with collecting() as warned:
                tables = self._measure(case, budget.share(1 / (len(self.cases) - k)), say)
            notes = pd.DataFrame(
                case.notes + [(WARNING, t) for t in warned], columns=["kind", "text"]
            )
            found[case.name] = tables | {"notes": notes.drop_duplicates("text")}
        tables = {}
        for table in dict.fromkeys(name for each in found.values() for name in each):
            parts = {name: each[table] for name, each in found.items() if table in each}
            stacked = pd.concat(parts, names=["model", None]).reset_index(0)
            tables[table] = stacked.reset_index(drop=True)
        where = str(subject.device) if (subject := self.cases[0].subject) else "cpu"
        about = {"versions": records.versions(), "hardware": records.hardware(where)}
        return shareable(tables, self.options.model_dump(mode="json"), about, self.paths)

    def _case(self, name: str, given: Source, opened: Opened) -> Case:
        if self.data is None:
            try:
                (layout := find_layout(opened)).require_pairs()
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error
            return Case(name, opened, layout, [])
        if opened.module is not None and opened.module is not given:
            opened.module.to(self.device).requires_grad_(False)
        subject = join(opened, self.data, self.options, unseen_part(self.data, given, opened))
        case = Case(name, opened, Layout({}, [], {}, traced=True), _on(subject, self.data), subject)
        case.taps = () if subject.fault else choose_taps(subject)
        try:
            case.graph = record(subject.net, subject.example()[: 1 + bool(subject.fault)])
            case.layout = layout_of(folded(case.graph))
        except Unreadable as error:
            case.graph = None
            case.notes.append(
                (NOTE, f"The measures of weights and the proof are left out. {error}")
            )
        return case

    def _measure(self, case: Case, budget: Budget, say: Callable[[str], None]) -> Tables:
        started = time.monotonic()
        say("weights")
        tables = weight_tables(case.layout, self.options.seed)
        summary = weight_summary(case.layout, tables["pairs"])
        if (subject := case.subject) is not None:
            with seeded(self.options.seed, subject.device), torch.inference_mode(False):
                tables |= _with_data(case, subject, budget, say)
            if self.data is not None and not subject.fault:
                tables = with_bounds(tables, self.data)
            summary |= subject.about
        elif tables["pairs"].empty:
            raise ValueError(f"{case.name} has no pair whose weights vary. Was it initialised?")
        summary["audit_seconds"] = round(time.monotonic() - started, 1)
        return {"models": pd.DataFrame([summary])} | tables


def _with_data(case: Case, subject: Subject, budget: Budget, say: Callable[[str], None]) -> Tables:
    say("risks")
    tables = {"risks": risk_table(subject, budget.share(0.2))}
    if subject.fault:
        return tables
    if case.taps:
        say("features")
        tables["features"] = feature_table(subject, case.taps, budget.share(0.12))
    say("Jacobians")
    with _or_noted(case, "Jacobian norms are", RuntimeError):
        tables["jacobian"] = jacobian_table(subject, budget.share(0.15))
    if case.graph is not None and (train := subject.samples.train) is not None:
        say("curvature")
        with _or_noted(case, "The information between layers is", RuntimeError, ValueError):
            tables["curvature"] = curvature_table(subject, case.graph, train, budget.share(0.1))
    say("attacks")
    tables["robustness"], notes = robust_table(subject, case.graph, budget)
    case.notes += notes
    return tables


@contextmanager
def _or_noted(case: Case, what: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except errors as error:
        reason = str(error).partition("\n")[0]
        case.notes.append((NOTE, f"{what} left out: {reason}"))


def _on(subject: Subject, data: Data) -> list[Note]:
    """What a reader must know about how the model met the data."""
    found = []
    if subject.fault:
        text = (
            "Its errors are those of one pass. Attacks, Jacobian norms and features are left out."
        )
        found.append((WARNING, f"{subject.fault} {text}"))
    if subject.matched_by == "wordnet":
        text = (
            f"The {len(data.classes)} WordNet names were mapped to ImageNet's classes, and the "
            f"model chooses among all {subject.n_outputs}. Subsets of ImageNet often take their "
            "test images from its training set; then a pretrained model has seen them."
        )
        found.append((NOTE, text))
    if subject.unseen in CAVEATS:
        found.append((NOTE, f"{data.name} {CAVEATS[subject.unseen]}"))
    return found


def _each(what: str, given: Names, count: int) -> list[Any]:
    values = [given] if given is None or isinstance(given, str) else given
    if given is not None and not (
        isinstance(values, Sequence) and all(isinstance(value, str) for value in values)
    ):
        raise TypeError(f"{what} must be text, or a list of texts, not {given!r}.")
    if len(values) not in (1, count):
        raise ValueError(f"{what} has {len(values)} entries for {count} models. Give one for each.")
    return list(values) * (count // len(values))


def _distinct(models: Sequence[Source], opened: Sequence[Opened]) -> list[str]:
    """Tell files of one name apart by their folder, and anything else by its number."""
    names = [each.name for each in opened]
    counts = Counter(names)
    for k, model in enumerate(models):
        if counts[names[k]] > 1 and isinstance(model, str | os.PathLike) and os.path.exists(model):
            names[k] = "/".join(os.path.abspath(model).split(os.sep)[-2:])
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({k})" for k, name in enumerate(names, 1)]
