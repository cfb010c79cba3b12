"""A user's own module. Its bytes are part of stored identities, so never edit it."""

import torch
from torch import nn


def build(shape, n_classes):
    return nn.Sequential(
        nn.Conv2d(shape[0], 6, 3, bias=False),
        nn.BatchNorm2d(6),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(6 * (shape[1] - 2) * (shape[2] - 2), 8),
        nn.ReLU(),
        nn.Dropout(0.1),
        nn.Linear(8, n_classes),
    )


def swish(z):
    return z * torch.sigmoid(z)


def last_norm(model, initial, x, y):
    return model.weights[-1].norm()
