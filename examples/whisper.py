"""Quantizes Whisper's encoder and merged decoder on the feeds of a real transcription, and compares the transcripts.

python examples/whisper.py whisper-int8/ --calibrate talk.wav interview.wav --test meeting.wav
"""

import argparse
import json
import os
import re
import tempfile
import time
import wave
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It would start as onnxruntime is imported.

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import bitwright

MODELS = ("onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx")
RATE, WINDOW, HOP = 16000, 400, 160  # in samples
CLIP = 30 * RATE  # The encoder always reads this many.
MOST_TOKENS = 224


def fetch(model: str, name: str) -> Path:
    """A file of a folder, or of a Hugging Face repository. Optimum's own exports have no onnx/ folder."""
    if not Path(model).is_dir():
        return Path(hf_hub_download(model, name))
    return Path(model, name) if Path(model, name).exists() else Path(model, Path(name).name)


def read_clips(path: Path, seconds: float) -> list[NDArray[Any]]:
    advice = f"convert it with: ffmpeg -i {path} -ar {RATE} -ac 1 -c:a pcm_s16le converted.wav"
    try:
        with wave.open(str(path)) as file:
            if (file.getframerate(), file.getsampwidth()) != (RATE, 2):
                raise SystemExit(f"{path} is not 16-bit audio at {RATE} Hz; {advice}")
            frames = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, file.getnchannels())
    except (wave.Error, EOFError) as error:
        raise SystemExit(f"{path} is not a plain WAV file; {advice}") from error
    except OSError as error:
        raise SystemExit(f"{path}: {error.strerror}") from error
    if len(frames) == 0:
        raise SystemExit(f"{path} holds no sound")
    step = round(seconds * RATE)
    return [frames[start : start + step].mean(1) / 32768 for start in range(0, len(frames), step)]


def log_mel(clip: NDArray[Any], bands: int) -> NDArray[Any]:
    """Whisper's features: the power in triangular bands of Slaney's mel scale, within 80 dB of the loudest."""
    padded = np.pad(np.pad(clip, (0, CLIP - len(clip))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    # The scale is linear up to 1 kHz, which is 15 mels. Above that, 27 mels are a factor of 6.4.
    mels = np.linspace(0, 15 + 27 * np.log(RATE / 2000) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    filters = [np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(bands)]
    levels = np.log10(np.maximum(np.stack(filters) @ power.T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)[None]


class Whisper:
    """Greedy transcription. Nothing in it knows of bitwright."""

    def __init__(self, model: str, language: str) -> None:
        tokenizer: Any = Tokenizer.from_file(str(fetch(model, "tokenizer.json")))
        self.tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from version 1.0 on
        self.bands = json.loads(fetch(model, "config.json").read_text())["num_mel_bins"]
        self.rules = json.loads(fetch(model, "generation_config.json").read_text())
        words = ["startoftranscript", language, "transcribe", "notimestamps"]
        self.prompt = [self.tokenizer.token_to_id(f"<|{word}|>") for word in words]
        if None in self.prompt:
            raise SystemExit(f"{model} does not know the language '{language}'; give a code such as en or de")

    def transcribe(self, encoder: Any, decoder: Any, clip: NDArray[Any]) -> str:
        [hidden] = encoder.run(["last_hidden_state"], {"input_features": log_mel(clip, self.bands)})
        caches = {
            port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
            for port in decoder.get_inputs()
            if port.name.startswith("past_key_values")
        }
        wanted = ["logits", *(name.replace("past_key_values", "present") for name in caches)]
        tokens: list[int] = []
        while len(tokens) < MOST_TOKENS:
            step = {"input_ids": np.array([tokens[-1:] or self.prompt]), "use_cache_branch": np.array([bool(tokens)])}
            logits, *present = decoder.run(wanted, {"encoder_hidden_states": hidden, **step, **caches})
            # Only the first step computes the caches of the audio. The others return them empty.
            caches |= {name: cache for name, cache in zip(caches, present, strict=True) if cache.size > 0}
            scores = logits[0, -1]
            scores[self.rules["suppress_tokens"] + ([] if tokens else self.rules["begin_suppress_tokens"])] = -np.inf
            scores[self.rules["eos_token_id"] + 1 :] = -np.inf  # time stamps and other special tokens
            if scores.argmax() == self.rules["eos_token_id"]:
                break
            tokens.append(int(scores.argmax()))
        return str(self.tokenizer.decode(tokens)).strip()


def words_of(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def word_edits(expected: list[str], actual: list[str]) -> int:
    """How many words must be replaced, added or removed."""
    row = list(range(len(actual) + 1))
    for i, word in enumerate(expected, 1):
        above, row = row, [i]
        for j, other in enumerate(actual):
            row.append(min(above[j] + (word != other), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def quantize(whisper: Whisper, models: list[Path], clips: list[NDArray[Any]], outputs: list[Path], limit: int) -> None:
    with tempfile.TemporaryDirectory() as feeds:
        folders = [Path(feeds, model.stem) for model in models]
        encoder, decoder = (
            bitwright.record(onnxruntime.InferenceSession(model), folder, samples=limit)
            for model, folder in zip(models, folders, strict=True)
        )
        for clip in clips:
            whisper.transcribe(encoder, decoder, clip)
        del encoder, decoder
        for model, folder, output in zip(models, folders, outputs, strict=True):
            result = bitwright.quantize(model, data=folder)
            output.parent.mkdir(parents=True, exist_ok=True)
            result.save(output)
            print(f"{result.report}\nWrote {output}\n")


def compare(whisper: Whisper, pipelines: dict[str, list[Path]], clips: list[NDArray[Any]]) -> None:
    words = []
    for title, models in pipelines.items():
        encoder, decoder = (onnxruntime.InferenceSession(model) for model in models)
        start = time.perf_counter()
        texts = [whisper.transcribe(encoder, decoder, clip) for clip in clips]
        print(f"{title}, in {time.perf_counter() - start:.1f} s:", *texts, sep="\n  ")
        words.append(words_of(" ".join(texts)))
    print(f"{word_edits(*words)} of {len(words[0])} words differ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path, help="the folder for the quantized models")
    parser.add_argument("--calibrate", type=Path, nargs="+", required=True, metavar="WAV", help="typical speech")
    parser.add_argument("--test", type=Path, nargs="+", required=True, metavar="WAV", help="other speech, to compare")
    parser.add_argument(
        "--model", default="Xenova/whisper-tiny", help="an ONNX export: a folder or a Hugging Face name"
    )
    parser.add_argument("--language", default="en")
    parser.add_argument("--seconds", type=int, default=30, choices=range(1, 31), metavar="1..30", help="of each clip")
    parser.add_argument("--samples", type=int, default=64, help="the most calls to keep of each model")
    options = parser.parse_args()

    calibration, test = (
        [clip for path in paths for clip in read_clips(path, options.seconds)]
        for paths in (options.calibrate, options.test)
    )
    whisper = Whisper(options.model, options.language)
    models = [fetch(options.model, name) for name in MODELS]
    outputs = [options.output / f"{model.stem}.int8.onnx" for model in models]
    quantize(whisper, models, calibration, outputs, options.samples)
    compare(whisper, {"float": models, "int8": outputs}, test)


if __name__ == "__main__":
    try:
        main()
    except bitwright.Error as error:
        raise SystemExit(f"{error.report or ''}{error}") from error
