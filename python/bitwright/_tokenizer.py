"""Hugging Face's tokenizers, for the native library, which adds the tokenizer's or the text's name to each error."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from bitwright._error import Error

_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>", "<|endoftext|>", "</s>")
_PLACEHOLDER = "<|bitwright|>"  # no vocabulary has this token


class Tokenizer:
    def __init__(self, name: Path) -> None:
        description = json.loads(_load(name).to_str())
        # A tokenizer.json keeps whatever lengths its author last used.
        text = json.dumps(description | {"padding": None, "truncation": None})
        self._tokenizer = _encoder(text)
        known = (self._tokenizer.token_to_id(token) for token in _PAD_TOKENS)
        padding = description.get("padding")
        self.pad = padding["pad_id"] if padding else next((i for i in known if i is not None), 0)
        self.prefix, self.suffix = _special_tokens(text)

    def encode(self, text: bytes) -> list[int]:
        try:
            return list(self._tokenizer.encode(text.decode(), add_special_tokens=False).ids)
        except UnicodeDecodeError as error:
            raise Error(f"it is not UTF-8 (the byte 0x{text[error.start]:02X}); save the text as UTF-8") from error
        except Exception as error:  # tokenizers raises nothing narrower
            raise Error(f"the tokenizer fails on it ({error}); use the model's own tokenizer") from error


def _load(name: Path) -> Any:
    try:
        import tokenizers
    except ImportError as error:
        raise Error("reading text needs the tokenizers package; run pip install 'bitwright[text]'") from error
    file = name / "tokenizer.json" if name.is_dir() else name
    local = name.exists() or name.is_absolute() or name.suffix == ".json"
    if local and not file.is_file():
        raise Error(f"there is no file {file}; give a tokenizer.json, its folder, or a Hugging Face name")
    try:
        if local:
            return tokenizers.Tokenizer.from_str(file.read_text("utf-8-sig"))
        return tokenizers.Tokenizer.from_pretrained(str(name))
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        what = "it cannot be read" if local else "it is no file, and Hugging Face gave no tokenizer.json of that name"
        raise Error(f"{what} ({cause}); give the tokenizer.json that came with the model") from error


def _encoder(description: str, *more_tokens: str) -> Any:
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_str(description)
    tokenizer.add_special_tokens(list(more_tokens))
    # Before 1.0 a tokenizer encodes as it is, and transformers holds many users to those versions.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _special_tokens(description: str) -> tuple[list[int], list[int]]:
    """Those that the tokenizer puts before and after a text."""
    encoder = _encoder(description, _PLACEHOLDER)
    ids = list(encoder.encode(_PLACEHOLDER).ids)
    place = ids.index(encoder.token_to_id(_PLACEHOLDER))
    return ids[:place], ids[place + 1 :]
