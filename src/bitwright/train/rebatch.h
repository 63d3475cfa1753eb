// Freeing the batch size of a graph that was exported for one.
#pragma once

#include <optional>
#include <vector>

#include "bitwright/ir/graph.h"

namespace bitwright::training {

/// Along axis 0. No tensor unless the other axes agree.
Tensor stacked(const Tensor& a, const Tensor& b);

/// The graph, with the same ids, for any size on axis 0 of `batched_inputs`. Computed values lose their shapes, and the
/// constants that spell out the old size give way.
///
/// `a` and `b` each hold a tensor for all of the graph's inputs. There is no result unless running the two stacked
/// gives the stacked outputs, so none for a graph that mixes its samples or returns a loss. The other inputs keep their
/// tensors of `a` in that trial, and fake quantization and dropout are left out of it.
std::optional<Graph> rebatched(const Graph& graph, const std::vector<ValueId>& batched_inputs,
                               const std::vector<Tensor>& a, const std::vector<Tensor>& b);

/// The same with a trial on random numbers, of the types and shapes of `inputs`. Integers are 0 or 1.
std::optional<Graph> rebatched(const Graph& graph, const std::vector<ValueId>& batched_inputs,
                               const std::vector<Value>& inputs);

}  // namespace bitwright::training
