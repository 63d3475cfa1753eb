"""How each task's outputs are read and scored. `read` sees one sample; `total` sees all that `read` returned."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax
from scipy.stats import spearmanr

Outputs = list[np.ndarray]


@dataclass(frozen=True)
class Task:
    metric: str
    read: Callable[[Outputs, Any], Any]
    total: Callable[[list[Any]], float]
    decides: bool = False  # whether the arg-max over the first output's last axis is the model's answer
    better: int = 1  # -1 where a lower figure is better


def _percent(values: list[Any]) -> float:
    return 100 * float(np.mean(values))


def _token_losses(outputs: Outputs, tokens: np.ndarray) -> np.ndarray:
    return np.asarray(-log_softmax(outputs[0][0, :-1], axis=-1)[np.arange(len(tokens) - 1), tokens[1:]])


def _similarity(outputs: Outputs, truth: tuple[np.ndarray, float]) -> tuple[float, float]:
    mask, score = truth
    a, b = (outputs[0] * mask[..., None]).sum(1)
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b)), score


def _psnr(outputs: Outputs, truth: np.ndarray) -> float:
    error = (outputs[0][0, 0, : truth.shape[0], : truth.shape[1]].clip(0, 1) - truth)[3:-3, 3:-3]
    return float(-10 * np.log10(np.mean(error**2)))


def _confusion(outputs: Outputs, mask: np.ndarray) -> np.ndarray:
    known = mask != 255
    return np.bincount(mask[known].astype(int) * 21 + outputs[0][0].argmax(-1)[known], minlength=441).reshape(21, 21)


def _mean_iou(confusions: list[np.ndarray]) -> float:
    c = np.sum(confusions, axis=0)
    present = c.sum(1) > 0
    return _percent(list(c.diagonal()[present] / (c.sum(0) + c.sum(1) - c.diagonal())[present]))


def _overlap(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Intersection over union of (cx, cy, w, h) boxes."""
    low = np.maximum(box[:2] - box[2:] / 2, boxes[:, :2] - boxes[:, 2:] / 2)
    high = np.minimum(box[:2] + box[2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2)
    shared = (high - low).clip(0).prod(1)
    return np.asarray(shared / (box[2:].prod() + boxes[:, 2:].prod(1) - shared + 1e-12))


def match_detections(boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, truth: np.ndarray) -> Any:
    """Per-class NMS, then (class, score, is right) per detection, and the true classes. A truth row is class + box."""
    found = []
    for kind in np.unique(classes[scores > 0.01]):
        left = [i for i in np.argsort(-scores, kind="stable") if classes[i] == kind and scores[i] > 0.01]
        open_boxes = truth[truth[:, 0] == kind, 1:]
        while left:
            best = left.pop(0)
            left = [i for i, iou in zip(left, _overlap(boxes[best], boxes[left]), strict=True) if iou <= 0.45]
            ious = _overlap(boxes[best], open_boxes)
            right = bool(ious.size and ious.max() >= 0.5)
            if right:
                open_boxes = np.delete(open_boxes, ious.argmax(), axis=0)
            found.append((kind, scores[best], right))
    return np.array(found, dtype=float).reshape(-1, 3), truth[:, 0]


def _fastestdet(outputs: Outputs, truth: np.ndarray) -> Any:
    o = outputs[0][0].reshape(85, -1)
    row, column = np.divmod(np.arange(22 * 22), 22)
    boxes = np.stack([(column + np.tanh(o[1])) / 22, (row + np.tanh(o[2])) / 22, expit(o[3]), expit(o[4])], axis=1)
    return match_detections(boxes, o[0].clip(0) ** 0.6 * o[5:].max(0).clip(0) ** 0.4, o[5:].argmax(0), truth)


def mean_average_precision(images: list[Any]) -> float:
    found, truth = (np.concatenate(part) for part in zip(*images, strict=True))
    precisions = []
    for kind in np.unique(truth):
        own = found[found[:, 0] == kind]
        right = own[np.argsort(-own[:, 1], kind="stable"), 2]
        precision = np.maximum.accumulate((right.cumsum() / np.arange(1, len(right) + 1))[::-1])[::-1]
        precisions.append((precision * right).sum() / (truth == kind).sum())
    return _percent(precisions)


CLASSIFY = Task("top-1 %", lambda outputs, label: outputs[0].argmax() == label, _percent, decides=True)
PERPLEXITY = Task("perplexity", _token_losses, lambda losses: float(np.exp(np.mean(losses))), True, better=-1)
SIMILARITY = Task(
    "Spearman x100", _similarity, lambda pairs: 100 * float(spearmanr(*zip(*pairs, strict=True)).statistic)
)
ENLARGE = Task("PSNR dB", _psnr, lambda values: float(np.mean(values)))
SEGMENT = Task("mIoU %", _confusion, _mean_iou, decides=True)
FASTESTDET = Task("mAP@0.5 %", _fastestdet, mean_average_precision)
