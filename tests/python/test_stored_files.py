"""Files that the first release of each format wrote. Every later one must open them, so never write them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from nets import net

import bitwright
from bitwright import nn

STORED = Path(__file__).with_name("stored")


def pattern(*shape):
    """The same bits with any NumPy."""
    return (np.arange(np.prod(shape)) ** 2 % 101 - 50).reshape(shape).astype("f") / 64


def train(checkpoint, **options):
    model = net("(float[N,32] x) => (float[N,4] y) { y = MatMul(x, w) }", w=pattern(32, 4))
    options |= {"precision": "w4", "effort": "fast", "learning_rate": 0.02, "batch_size": 8, "quiet": True}
    return bitwright.train(model, pattern(128, 32), checkpoint=checkpoint, **options).report.training


def test_parameters_of_version_1():
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm(2))
    model.load(STORED / "version1.parameters")

    for place, (name, values) in enumerate(sorted(model.state_dict().items())):
        np.testing.assert_array_equal(values, pattern(*values.shape) + place, name)


def test_a_checkpoint_of_version_1(tmp_path):
    resumed = train(shutil.copy(STORED / "version1.checkpoint", tmp_path), epochs=3, resume=True)

    assert [epoch.held_out_loss for epoch in resumed.epochs[:3]] == pytest.approx(LOSSES, rel=1e-3)
    assert resumed.epochs[3].held_out_loss < resumed.epochs[0].held_out_loss
