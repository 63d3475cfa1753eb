// For tests: small graphs in ONNX's vocabulary, with seeded random weights.
#pragma once

#include <cmath>

#include "bitwright/base/random.h"
#include "bitwright/ir/builder.h"

namespace bitwright {

inline Tensor random_tensor(const Shape& shape, uint64_t seed, float deviation = 1, float mean = 0) {
  Random random(seed);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = mean + deviation * random.normal();
  return {shape, std::move(values)};
}

/// Values are float32. Each has a shape where the method can tell it.
class TestGraph {
 public:
  struct ConvOptions {
    int64_t channels = 4;
    int64_t kernel = 3;
    int64_t groups = 1;
    bool bias = true;
  };

  explicit TestGraph(int64_t opset = 17) { graph_.opsets[""] = opset; }

  Builder& builder() { return builder_; }
  Value& operator[](ValueId id) { return graph_.values[id]; }

  ValueId input(const Shape& shape, const std::string& name = "x") {
    return builder_.input(name, DType::Float32, to_dims(shape));
  }
  ValueId constant(Tensor data) { return builder_.constant("c", std::move(data)); }
  ValueId integers(std::vector<int64_t> values) { return constant(Tensor::list(std::move(values))); }
  ValueId random(const Shape& shape, float deviation = 1, float mean = 0) {
    return constant(random_tensor(shape, graph_.values.size(), deviation, mean));
  }

  /// The output has the first input's shape unless `shape` is given.
  ValueId op(const std::string& op, std::vector<ValueId> inputs, Attributes attributes = {},
             const std::optional<Shape>& shape = {}) {
    const std::optional<Dims> dims = shape ? to_dims(*shape) : graph_.values[inputs.at(0)].shape;
    const ValueId y = builder_.op(op, std::move(inputs), std::move(attributes));
    graph_.values[y].dtype = DType::Float32;
    graph_.values[y].shape = dims;
    return y;
  }

  /// Two-dimensional, padded to keep the size.
  ValueId conv(ValueId x, ConvOptions options) {
    Shape shape = shape_of(x);
    const int64_t depth = shape[1] / options.groups;
    const int64_t k = options.kernel;
    std::vector inputs{x, random({options.channels, depth, k, k}, 1 / std::sqrt(static_cast<float>(depth * k * k)))};
    if (options.bias) inputs.push_back(random({options.channels}, 0.1F));
    shape[1] = options.channels;
    return op("Conv", inputs, {{"group", options.groups}, {"pads", Shape(4, k / 2)}}, shape);
  }

  ValueId gemm(ValueId x, int64_t channels) {
    const Shape shape = shape_of(x);
    return op("Gemm", {x, random({channels, shape[1]}, 0.2F), random({channels}, 0.1F)}, {{"transB", int64_t{1}}},
              Shape{shape[0], channels});
  }

  ValueId batch_norm(ValueId x) {
    const Shape channels{shape_of(x)[1]};
    return op("BatchNormalization",
              {x, random(channels, 0.2F, 1), random(channels), random(channels), random(channels, 0.1F, 1)});
  }

  ValueId relu(ValueId x) { return op("Relu", {x}); }
  ValueId clip(ValueId x, float low, float high) {
    return op("Clip", {x, constant(Tensor::scalar(low)), constant(Tensor::scalar(high))});
  }

  ValueId max_pool(ValueId x) {
    const Shape s = shape_of(x);
    return op("MaxPool", {x}, {{"kernel_shape", Shape{2, 2}}, {"strides", Shape{2, 2}}},
              Shape{s[0], s[1], s[2] / 2, s[3] / 2});
  }

  ValueId flatten(ValueId x) {
    const Shape shape = shape_of(x);
    return op("Flatten", {x}, {}, Shape{shape[0], element_count(shape) / shape[0]});
  }

  /// Along the channels.
  ValueId concat(const std::vector<ValueId>& parts) {
    Shape shape = shape_of(parts[0]);
    for (size_t i = 1; i < parts.size(); ++i) shape[1] += shape_of(parts[i])[1];
    return op("Concat", parts, {{"axis", int64_t{1}}}, shape);
  }

  Graph returning(std::vector<ValueId> outputs) const {
    Graph graph = graph_;
    graph.main().outputs = std::move(outputs);
    return graph;
  }

 private:
  Shape shape_of(ValueId x) const { return sizes_of(graph_.values[x].shape.value_or(Dims{})); }

  Graph graph_;
  Builder builder_{graph_};
};

}  // namespace bitwright
