"""The manual's how-to pages, run as they are written."""

import re
from contextlib import chdir

import torch

from xlc_helpers._files import packaged_book


def run(page, folder):
    text = (packaged_book() / "book" / "manual" / page).read_text(encoding="utf-8")
    variables = {}
    with chdir(folder), torch.random.fork_rng([]):
        for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(block, variables)
    return variables


def test_rank_measures_on_my_networks(tmp_path):
    left = run("howto_rank.md", tmp_path)
    ranked = left["ranked"].set_index("measure")
    assert len(left["study"]) == 24 and "balanced_rv_mean" in left["found"].left_out
    wanted = ["own_parameters", "alignment", "log_spectral_norm", "power_law", "first_seed"]
    assert ranked.loc[wanted, ["score_low", "sign_error", "cmi"]].notna().all(axis=None)
