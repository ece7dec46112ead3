"""A small network that reads a phenotype off native T1 maps."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from causalworld.base.errors import InputError
from causalworld.estimators.estimate import Floats

_MAP_SHAPE = (3, 128, 128)
_TYPICAL_T1_MS, _T1_SPREAD_MS = 960.0, 40.0
_STRIDE = 2
_BATCH = 32


def train(maps: ArrayLike, target: ArrayLike, epochs: int, seed: int) -> Callable[[ArrayLike], Floats]:
    images, labels = _images(maps), np.array(target, dtype=float)
    if labels.shape != (len(images),):
        raise InputError(f"there are {len(images)} maps, but the target has shape {labels.shape}")
    if epochs < 1:
        raise InputError(f"epochs must be at least 1, not {epochs}")
    known = np.isfinite(labels)
    if len(np.unique(labels[known])) < 2:
        raise InputError("the target does not vary, so there is nothing to learn")
    mean, sd = labels[known].mean(), labels[known].std()
    wanted = torch.tensor((labels[known] - mean) / sd, dtype=torch.float32)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = _fit(images[known], wanted, epochs)

    @torch.no_grad()
    def phenotype(maps: ArrayLike) -> Floats:
        scores = torch.cat([network(batch) for batch in _images(maps).split(_BATCH)])
        return np.asarray(mean + sd * scores.numpy().astype(float))

    return phenotype


class _Network(nn.Module):
    """Learns features of one pixel, and averages them over the myocardium, whatever its size or place."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Linear(2, 16), nn.SiLU(), nn.Linear(16, 8), nn.SiLU())
        self.score = nn.Linear(8, 1)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        myocardium = pixels.isfinite()
        person = myocardium.nonzero()[:, 0]
        # A scan's level drifts and its pattern does not, so the network gets the two apart.
        level = pixels.nanmean(dim=1)[person]
        features = self.features(torch.stack([pixels[myocardium] - level, level], dim=1))
        totals = features.new_zeros(len(pixels), features.shape[1]).index_add(0, person, features)
        scores: torch.Tensor = self.score(totals / myocardium.sum(dim=1, keepdim=True).clamp(min=1))
        return scores.flatten()


def _fit(images: torch.Tensor, wanted: torch.Tensor, epochs: int) -> nn.Module:
    network = _Network()
    optimiser = torch.optim.AdamW(network.parameters())
    steps = epochs * -(-len(images) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=0.05, total_steps=steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(_BATCH):
            optimiser.zero_grad()
            nn.functional.mse_loss(network(images[batch]), wanted[batch]).backward()
            optimiser.step()
            schedule.step()
    return network.eval()


def _images(maps: ArrayLike) -> torch.Tensor:
    """A row of pixels for each person: T1 about its usual value, and NaN outside the myocardium."""
    array = np.asarray(maps)
    if array.shape[1:] != _MAP_SHAPE or not len(array):
        raise InputError(f"T1 maps must have shape (people, 3, 128, 128), not {array.shape}")
    t1 = torch.tensor(array[..., ::_STRIDE, ::_STRIDE], dtype=torch.float32)
    return ((t1 - _TYPICAL_T1_MS) / _T1_SPREAD_MS).flatten(1)
