"""For each model under BITWRIGHT_DATA, the options that give it a few samples of its own kind."""

import os
import shutil
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

DATA = Path(os.environ.get("BITWRIGHT_DATA", "."))
COUNT = 16  # of arrays
PHOTOS = {"data": slice(4), "eval-data": slice(4, 6)}

Source = Callable[[Path], list[str]]  # writes the samples into an empty folder, and returns the options that read them


def photos(name: str, options: str = "") -> Source:
    def source(folder: Path) -> list[str]:
        for option, share in PHOTOS.items():
            (folder / option).mkdir()
            for path in sorted((DATA / name).glob("*.jpg"))[share]:
                shutil.copy(path, folder / option)
        return [*(f"--{option}={folder / option}" for option in PHOTOS), *options.split()]

    return source


def arrays(make: Callable[[], dict[str, np.ndarray]], options: str = "") -> Source:
    def source(folder: Path) -> list[str]:
        first = {name: array[:COUNT] if array.ndim else array for name, array in make().items()}
        np.savez(folder / "data.npz", allow_pickle=False, **first)
        return ["--data", str(folder / "data.npz"), *options.split()]

    return source


def _stored(path: str, key: str) -> np.ndarray:
    return np.asarray(np.load(DATA / path)[key], np.float32)


def _frames(name: str, length: int, hop: int, first: int) -> np.ndarray:
    with wave.open(str(DATA / "audio" / name)) as file:
        sound = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
    return sliding_window_view(sound, length)[first * hop :: hop]


def _keywords() -> dict[str, np.ndarray]:
    codes, scale, zero = (_stored("speech_commands/mfcc_test.npz", k) for k in ("features_int8", "scale", "zero_point"))
    return {"x": (codes - zero) * scale}


def _machine_sounds() -> dict[str, np.ndarray]:
    return {"x": np.load(DATA / "toycar/normal_id_01_00000000.npy").reshape(-1, 640)}


def _gestures() -> dict[str, np.ndarray]:
    return {"input": _stored("gestures/point_history.npz", "points")[::300], "score_threshold": np.zeros(())}


def _spectra() -> dict[str, np.ndarray]:
    spectra = np.fft.rfft(_frames("noisy_speech.wav", 512, 256, first=200) * np.sqrt(np.hanning(513)[:-1]))
    return {"mix": np.stack([spectra.real, spectra.imag], axis=-1)[:, :, None]}


def _speech() -> dict[str, np.ndarray]:
    return {"input": _frames("speech_30s.wav", 576, 512, first=0), "sr": np.array(16000)}


def _lstm_signatures() -> dict[str, np.ndarray]:
    """The states of an LSTM lie between -1 and 1."""
    return {"hidden": np.tanh(np.random.default_rng(0).normal(0, 0.5, (COUNT, 560)))}


def _tokens() -> dict[str, np.ndarray]:
    cache = np.zeros((COUNT, 100, 4, 4))
    inputs = {
        "tokens": np.random.default_rng(0).integers(400, size=(COUNT, 100)),
        "positions": np.tile(np.arange(100), (COUNT, 1)),
        "cache_0": cache,
        "cache_1": cache,
    }
    return {f"signature_1_{name}:0": array for name, array in inputs.items()}


def _loop() -> dict[str, np.ndarray]:
    return {"ifm1": np.zeros(COUNT), "ifm4": np.random.default_rng(0).normal(size=(COUNT, 2, 3))}


_CENTRED = "--mean 127.5 --std 127.5"
_DIGITS = arrays(lambda: {"x": _stored("mnist/calib.npz", "images") / 255})
_STREAM = " ".join(f"--feedback {name}_cache_out={name}_cache" for name in ("conv", "tra", "inter"))

# By a glob on the model's file name. The first match counts.
SOURCES: dict[str, Source] = {
    "resnet8_*": arrays(lambda: {"x": _stored("cifar10/train.npz", "images")}),
    "vww_*": photos("coco/calib", "--std 255"),
    "kws_*": arrays(_keywords),
    "ad_*": arrays(_machine_sounds),
    "mobilenet_*": photos("imagenet/calib", _CENTRED),
    "squeezenet_*": photos("imagenet/calib", "--bgr --mean 104,117,123"),
    "fastestdet.*": photos("coco/calib", "--bgr --std 255"),
    "yunet_*": photos("faces", "--bgr --input-shape 1x3x160x160"),
    "ultraface_*": photos("faces", "--mean 127 --std 128"),
    "blazeface_*": photos("faces", _CENTRED),
    "deeplabv3_*": photos("coco/calib", _CENTRED),
    "espcn_*": photos("coco/calib", "--std 255"),
    "mnist_lstm_two_signatures.*": arrays(_lstm_signatures),
    "mnist_lstm*": _DIGITS,
    "gesture_lstm.*": arrays(_gestures),
    "gtcrn_*": arrays(_spectra, _STREAM),
    "silero_vad.*": arrays(_speech, "--feedback stateN=state"),
    "toy_transformer_*": arrays(_tokens),
    "test_onnx.*": photos("coco/calib", "--std 255"),
    "while_000.*": arrays(_loop),
    "det1-*": photos("lfw_pairs", "--bgr --mean 127.5 --std 128 --resize 12"),
    "det2-*": photos("lfw_pairs", "--bgr --mean 127.5 --std 128 --resize 24"),
    "det3-*": photos("lfw_pairs", "--bgr --mean 127.5 --std 128 --resize 48"),
    "mobileface_*": photos("lfw_pairs"),
}
