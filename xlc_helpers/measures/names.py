"""The names under which records hold the measures."""

# A measure of single layers or pairs has three variants: the mean, the first and the last.
LAYERED = ("tau", "alignment", "balanced_rv", "weight_correlation", "tail", "dependence")
WHOLE = ("log_spectral_norm", "log_path_norm", "distance_from_init", "jacobian_norm")
VARIANTS: dict[str, tuple[str, ...]] = {
    **{name: (f"{name}_mean", f"{name}_first", f"{name}_last") for name in LAYERED},
    **{name: (name,) for name in WHOLE},
}
OVER_MARGIN = ("log_spectral_over_margin", "log_frobenius_over_margin", "log_path_over_margin")
SHARPNESS = ("sharpness", "pac_bayes_norm", "pac_bayes_distance")
# What ``evaluate`` gives besides.
RIVALS: dict[str, tuple[str, ...]] = {
    "power_law": ("power_law_mean", "power_law_first", "power_law_last"),
    **{
        name: (name,)
        for name in ("margin", "log_frobenius_norm", *OVER_MARGIN, "log_spectral_bound", *SHARPNESS)
    },
}
OWN = "own_"  # Starts the name of every result from the reader's function.
