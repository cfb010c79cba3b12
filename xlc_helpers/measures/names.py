"""The names under which records hold the measures."""

# A measure of single layers or pairs has three variants: the mean, the first and the last.
LAYERED = (
    *("tau", "alignment", "balanced_rv", "weight_correlation", "power_law"),
    *("tail", "dependence"),
)
NORMS = ("log_spectral_norm", "log_frobenius_norm", "log_path_norm")
OVER_MARGIN = ("log_spectral_over_margin", "log_frobenius_over_margin", "log_path_over_margin")
SHARPNESS = ("sharpness", "pac_bayes_norm", "pac_bayes_distance")
CURVATURE = ("layer_information", "curvature_trace")
_WHOLE = ("distance_from_init", "jacobian_norm", "margin", "log_spectral_bound")
VARIANTS: dict[str, tuple[str, ...]] = {
    **{name: (f"{name}_mean", f"{name}_first", f"{name}_last") for name in LAYERED},
    "tau": ("tau_mean", "tau_first", "tau_last", "tau_abs_mean"),
    **{name: (name,) for name in (*NORMS, *_WHOLE, *OVER_MARGIN, *SHARPNESS, *CURVATURE)},
}
OWN = "own_"  # Starts the name of every result from the reader's function.
