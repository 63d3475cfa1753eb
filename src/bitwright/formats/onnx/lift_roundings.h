// Reading QuantizeLinear and DequantizeLinear as what a model was trained with, and not as how it is held.
#pragma once

#include "bitwright/plan/learned.h"

namespace bitwright::onnx_format {

/// Whether the node is this one of QuantizeLinear and DequantizeLinear, of the standard or of ONNX Runtime.
bool is_linear(const Node& node, std::string_view op);

/// What such a node says about `codes`; nothing unless all of it is constant.
std::optional<Encoding> encoding_of(const Graph& graph, const Node& node, ValueId codes);

/// Whether it is either of those.
bool only_converts(const Graph& graph, const Node& node);

/// QuantizeLinear, any Clips of its codes, DequantizeLinear -> a rounding. Of a constant, or from constant codes, they
/// give a constant with a grid, which a Transpose or a reshape after it keeps. Other conversions stay as they are.
/// Needs folded constants and inferred types.
Learned lift_roundings(Graph graph);

/// DequantizeLinear, Clip, QuantizeLinear in one 8-bit encoding -> a Clip of the codes, which lift() undoes.
Graph clip_codes(Graph stored);

}  // namespace bitwright::onnx_format
