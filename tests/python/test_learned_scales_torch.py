"""What PyTorch's quantization-aware training really exports."""

import numpy as np
import onnx
import pytest
from learned_models import activation_scales, agreement, assert_no_float_islands, said
from nets import Job, normal

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("backend", ["x86", "qnnpack"])
def test_an_export_keeps_the_scales_of_its_observers(tmp_path, backend):
    nn, ao = torch.nn, torch.ao.quantization
    torch.manual_seed(0)
    layers = [nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 8, 3), nn.ReLU(), nn.Flatten()]
    model = nn.Sequential(ao.QuantStub(), *layers, nn.Linear(128, 10)).train()
    ao.fuse_modules_qat(model, [["1", "2", "3"]], inplace=True)
    model.qconfig = ao.get_default_qat_qconfig(backend, version=0)
    ao.prepare_qat(model, inplace=True)
    images = torch.from_numpy(normal(32, 8, 8, 8))
    model(images)
    model.eval().apply(ao.disable_observer)
    torch.onnx.export(model, images[:1], tmp_path / "qat.onnx", input_names=["x"], opset_version=17, dynamo=False)

    job = Job(tmp_path, onnx.load(tmp_path / "qat.onnx")).quantize(data=False)

    assert "kept 7 of 7" in said(job)
    assert activation_scales(job.out) == {model[i].activation_post_process.scale.item() for i in (0, 1, 4, 7)}
    assert np.array_equal(job.operand("/1/Conv", 1)[1].ravel(), model[1].weight_fake_quant.scale.numpy())
    assert_no_float_islands(job)
    assert agreement(job) > 30
