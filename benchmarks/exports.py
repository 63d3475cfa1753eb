"""Turns pretrained Hugging Face weights into ONNX files, the way a PyTorch user would."""

from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else []))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class _ResNet18(nn.Module):
    """Attribute names follow the checkpoint's keys, so that timm and torchvision are not needed."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Block(a, b, b // a), _Block(b, b, 1))
            for a, b in [(64, 64), (64, 128), (128, 256), (256, 512)]
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


class _FirstOutput(nn.Module):
    def __init__(self, model: nn.Module, names: list[str], **options: bool) -> None:
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.options)[0]


def _export(model: nn.Module, inputs: dict[str, torch.Tensor], axes: dict[int, str], output: str, path: Path) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=[output],
        dynamic_axes=dict.fromkeys(inputs, axes),
        opset_version=17,
        dynamo=False,
    )


def resnet18(path: Path) -> None:
    model = _ResNet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    _export(model, {"pixel_values": torch.zeros(1, 3, 224, 224)}, {0: "batch"}, "logits", path)


def image_classifier(name: str, path: Path) -> None:
    options = {"attn_implementation": "eager"} if "vit" in name else {}
    model = transformers.AutoModelForImageClassification.from_pretrained(name, **options)
    inputs = {"pixel_values": torch.zeros(1, 3, 224, 224)}
    _export(_FirstOutput(model, list(inputs)), inputs, {0: "batch"}, "logits", path)


def text_model(kind: str, name: str, path: Path) -> None:
    """`kind` ends a transformers auto class: "ForSequenceClassification" or "ForCausalLM"."""
    model = getattr(transformers, "AutoModel" + kind).from_pretrained(
        name, attn_implementation="eager", dtype=torch.float32
    )
    mask = torch.ones(2, 16, dtype=torch.int64)
    mask[1, -3:] = 0  # so that tracing keeps the masking
    inputs = {"input_ids": torch.full((2, 16), 100), "attention_mask": mask}
    options = {"use_cache": False} if kind == "ForCausalLM" else {}
    _export(_FirstOutput(model, list(inputs), **options), inputs, {0: "batch", 1: "tokens"}, "logits", path)
