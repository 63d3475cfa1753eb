"""The models that are measured, each with its calibration data, its evaluation data and its task."""

import csv
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tasks
from PIL import Image

DATA = Path(os.environ.get("BITWRIGHT_DATA", "."))
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)

Sample = tuple[list[np.ndarray], Any]  # the inputs in the model's order, and the truth
Samples = Callable[[bool], Iterator[Sample]]  # called with True for calibration, False for evaluation


@dataclass(frozen=True)
class Case:
    suffix: str
    make: Callable[[Path], object]
    samples: Samples
    task: tasks.Task
    transformer: bool = False


def _rows(path: str, delimiter: str = ",") -> list[dict[str, str]]:
    with open(DATA / path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter, quoting=csv.QUOTE_NONE))


def pixels(path: Path, size: int, crop: float = 1.0) -> np.ndarray:
    """The photo as float32 RGB [1, size, size, 3], 0..255. A crop below 1 keeps that share of the shorter side."""
    image = Image.open(path).convert("RGB")
    if crop < 1:
        side = round(min(image.size) * crop)
        left, top = (image.width - side) // 2, (image.height - side) // 2
        image = image.crop((left, top, left + side, top + side))
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR), np.float32)[None]


def planar(image: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(image.transpose(0, 3, 1, 2))


def _imagenet(prepare: Callable[[Path], np.ndarray], first_label: int = 0, limit: int = 1000) -> Samples:
    def samples(calibration: bool) -> Iterator[Sample]:
        folder = "imagenet/calib" if calibration else "imagenet/eval"
        for row in _rows(f"{folder}/labels.csv")[:limit]:
            yield [prepare(DATA / folder / row["file"])], int(row["label"]) + first_label

    return samples


def resnet_input(path: Path) -> np.ndarray:
    return planar((pixels(path, 224, 0.95) / 255 - MEAN) / DEVIATION)


def _integers(values: list[Any]) -> np.ndarray:
    return np.array(values, np.int64)


def _tokenizer(name: str) -> Any:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _sst2(calibration: bool) -> Iterator[Sample]:
    """Sentences padded to 64 tokens, as a server that batches them would."""
    tokenizer = _tokenizer("distilbert/distilbert-base-uncased")
    tokenizer.enable_padding(length=64)
    for row in _rows("sst2/train.tsv", "\t")[:250] if calibration else _rows("sst2/dev.tsv", "\t"):
        text = tokenizer.encode(row["sentence"])
        yield [_integers([text.ids]), _integers([text.attention_mask])], int(row["label"])


def _stsb(calibration: bool) -> Iterator[Sample]:
    """Both sentences of a pair in one batch, padded to the longer. Every sixth pair calibrates; the rest score."""
    tokenizer = _tokenizer("Xenova/all-MiniLM-L6-v2")
    tokenizer.enable_padding()
    for index, row in enumerate(_rows("stsb/dev.tsv", "\t")):
        if (index % 6 == 0) == calibration:
            pair = tokenizer.encode_batch([row["sentence1"], row["sentence2"]])
            ids, mask = _integers([t.ids for t in pair]), _integers([t.attention_mask for t in pair])
            yield [ids, mask, np.zeros_like(ids)], (mask, float(row["score"]))


def _wikitext(name: str, calibration: bool) -> Iterator[Sample]:
    text = (DATA / "wikitext2" / ("valid.tokens.txt" if calibration else "test.raw.txt")).read_text("utf-8")
    ids = _integers(_tokenizer(name).encode(text).ids)
    for window in ids[: (64 if calibration else 32) * 256].reshape(-1, 256):
        yield [window[None], np.ones((1, 256), np.int64)], window


def coco(prepare: Callable[[Path], np.ndarray], calibration: bool) -> Iterator[Sample]:
    folder = "coco/calib" if calibration else "coco/eval"
    boxes = _rows(f"{folder}/boxes.csv")
    for path in sorted((DATA / folder).glob("*.jpg")):
        own = [[float(b[k]) for k in ("class", "cx", "cy", "w", "h")] for b in boxes if b["file"] == path.name]
        yield [prepare(path)], np.array(own).reshape(-1, 5)


def _voc_masks(calibration: bool) -> Iterator[Sample]:
    for path in sorted((DATA / ("coco/calib" if calibration else "coco/eval")).glob("*.jpg")):
        mask = None if calibration else Image.open(DATA / "coco/eval_voc_masks" / f"{path.stem}.png")
        truth = mask and np.asarray(mask.resize((257, 257), Image.Resampling.NEAREST))
        yield [pixels(path, 257) / 127.5 - 1], truth


def _set5(calibration: bool) -> Iterator[Sample]:
    for path in sorted((DATA / "coco/calib").glob("*.jpg") if calibration else (DATA / "set5").glob("*.png")):
        luma = Image.open(path).convert("YCbCr").getchannel(0)
        small = (
            np.asarray(luma.resize((luma.width // 3, luma.height // 3), Image.Resampling.BILINEAR), np.float32) / 255
        )
        small = np.pad(small, [(0, 224 - side) for side in small.shape], mode="edge")
        yield [small[None, None]], np.asarray(luma, np.float32) / 255


def arrays(calibration_file: str, evaluation_file: str, divisor: float) -> Samples:
    def samples(calibration: bool) -> Iterator[Sample]:
        data = np.load(DATA / (calibration_file if calibration else evaluation_file))
        for image, label in list(zip(data["images"], data["labels"], strict=True))[: 250 if calibration else None]:
            yield [image[None].astype(np.float32) / divisor], label

    return samples


def _speech(calibration: bool) -> Iterator[Sample]:
    """Every seventh clip calibrates; the rest score."""
    data = np.load(DATA / "speech_commands/mfcc_test.npz")
    features = ((data["features_int8"].astype(np.float32) - data["zero_point"]) * data["scale"]).astype(np.float32)
    for index, (clip, label) in enumerate(zip(features, data["labels"], strict=True)):
        if (index % 7 == 0) == calibration:
            yield [clip[None]], label


def _exported(function: str, *arguments: str) -> Callable[[Path], object]:
    def make(path: Path) -> None:
        import exports

        getattr(exports, function)(*arguments, path)

    return make


def _minilm(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def _stored(path: str, samples: Samples, task: tasks.Task) -> Case:
    return Case(Path(path).suffix, partial(shutil.copyfile, DATA / "models" / path), samples, task)


def _language_model(name: str) -> Case:
    return Case(".onnx", _exported("text_model", "ForCausalLM", name), partial(_wikitext, name), tasks.PERPLEXITY, True)


CASES = {
    "resnet18": Case(".onnx", _exported("resnet18"), _imagenet(resnet_input), tasks.CLASSIFY),
    "resnet50": Case(
        ".onnx", _exported("image_classifier", "microsoft/resnet-50"), _imagenet(resnet_input), tasks.CLASSIFY
    ),
    "vit-b16": Case(
        ".onnx",
        _exported("image_classifier", "google/vit-base-patch16-224"),
        _imagenet(lambda path: planar(pixels(path, 224) / 127.5 - 1), limit=250),
        tasks.CLASSIFY,
        transformer=True,
    ),
    "distilbert": Case(
        ".onnx",
        _exported(
            "text_model", "ForSequenceClassification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
        ),
        _sst2,
        tasks.CLASSIFY,
        transformer=True,
    ),
    "minilm": Case(".onnx", _minilm, _stsb, tasks.SIMILARITY, transformer=True),
    "distilgpt2": _language_model("distilbert/distilgpt2"),
    "smollm2": _language_model("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "fastestdet": _stored(
        "detection/fastestdet.onnx",
        partial(coco, lambda path: planar(pixels(path, 352)[..., ::-1] / 255)),
        tasks.FASTESTDET,
    ),
    "espcn": _stored("dense/espcn_x3.onnx", _set5, tasks.ENLARGE),
    "resnet8": _stored(
        "mlperf_tiny/resnet8_float.tflite", arrays("cifar10/train.npz", "cifar10/test.npz", 1), tasks.CLASSIFY
    ),
    "kws": _stored("mlperf_tiny/kws_float.tflite", _speech, tasks.CLASSIFY),
    "mobilenet224": _stored(
        "imagenet/mobilenet_v1_0.25_224_float.tflite",
        _imagenet(lambda path: pixels(path, 224, 0.875) / 127.5 - 1, first_label=1),
        tasks.CLASSIFY,
    ),
    "mobilenet128": _stored(
        "imagenet/mobilenet_v1_0.25_128_keras_float.tflite",
        _imagenet(lambda path: pixels(path, 128, 0.875) / 127.5 - 1),
        tasks.CLASSIFY,
    ),
    "deeplabv3": _stored("dense/deeplabv3_257.tflite", _voc_masks, tasks.SEGMENT),
    "mnist-lstm": _stored(
        "recurrent/mnist_lstm.tflite", arrays("mnist/calib.npz", "mnist/test.npz", 255), tasks.CLASSIFY
    ),
}
