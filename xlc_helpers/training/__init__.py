"""Training by Adam, AdamW or SGD, on the natural or the TRADES objective."""

from xlc_helpers.training.checkpoint import remove_checkpoint
from xlc_helpers.training.descent import DivergedError, cosine, descend, optimiser_for, repeat
from xlc_helpers.training.loop import Fit, fit
from xlc_helpers.training.metrics import natural_metrics, robust_metrics, splits_of, tau_metrics
from xlc_helpers.training.objectives import trades_loss
from xlc_helpers.training.one_cycle import train_one_cycle
from xlc_helpers.training.protocol import Protocol
from xlc_helpers.training.stages import Stages

__all__ = ["DivergedError", "Fit", "Protocol", "fit", "trades_loss"]
