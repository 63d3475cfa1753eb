"""Networks that are built from modules and trained.

model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
trainer = nn.Trainer(model, nn.cross_entropy, nn.Adam(model.parameters()))
loss = trainer.step(batch, labels)
logits = model.eval()(batch)
"""

from bitwright._nn import (
    SGD,
    Adam,
    BatchNorm,
    Conv,
    ConvTranspose,
    Dropout,
    Linear,
    Module,
    Optimizer,
    Parameter,
    cross_entropy,
    distillation,
    hinge,
    init,
    kl_divergence,
    log_loss,
    mae,
    mse,
    schedule,
    seed,
    set_threads,
)
from bitwright._nn_layers import AvgPool, Flatten, GlobalAvgPool, MaxPool, ModuleList, ReLU, ReLU6, Sequential, Softmax
from bitwright._nn_models import export, extract, quantized, quantized_conv, quantized_conv_from
from bitwright._nn_term import Term, cat, op, op_with_outputs
from bitwright._nn_trainer import GradientWarning, Trainer

__all__ = [
    "SGD",
    "Adam",
    "AvgPool",
    "BatchNorm",
    "Conv",
    "ConvTranspose",
    "Dropout",
    "Flatten",
    "GlobalAvgPool",
    "GradientWarning",
    "Linear",
    "MaxPool",
    "Module",
    "ModuleList",
    "Optimizer",
    "Parameter",
    "ReLU",
    "ReLU6",
    "Sequential",
    "Softmax",
    "Term",
    "Trainer",
    "cat",
    "cross_entropy",
    "distillation",
    "export",
    "extract",
    "hinge",
    "init",
    "kl_divergence",
    "log_loss",
    "mae",
    "mse",
    "op",
    "op_with_outputs",
    "quantized",
    "quantized_conv",
    "quantized_conv_from",
    "schedule",
    "seed",
    "set_threads",
]
