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
    return bitwright.train(model, np.tile(pattern(128, 4), 8), checkpoint=checkpoint, **options).report


def test_parameters_of_version_1():
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm(2))
    model.load(STORED / "version1.parameters")

    for place, (name, values) in enumerate(sorted(model.state_dict().items())):
        np.testing.assert_array_equal(values, pattern(*values.shape) + place, name)


def test_a_checkpoint_of_version_1(tmp_path):
    report = train(shutil.copy(STORED / "version1.checkpoint", tmp_path), epochs=2, resume=True)

    # No epoch is left to run, so the gain is the checkpoint's.
    assert [epoch.snr_db for epoch in report.training.epochs] == pytest.approx([22.1, 25.3, 29.2], abs=0.1)
    assert report.outputs[0].snr_db == pytest.approx(29.2, abs=1)
