// The sums inside a kernel, as ordinary values: the same sum over the magnitudes of its terms.
#include <set>

#include "bitwright/formats/onnx/halves.h"

namespace bitwright::onnx_format {
namespace {

class SumWriter {
 public:
  SumWriter(Builder& builder, const Node& node) : builder_(builder), node_(node), x_(node.input(0)) {}

  ValueId of_products() {
    static const std::set<std::string_view> products{"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"};
    if (products.contains(node_.op)) {
      std::vector<ValueId> inputs;
      for (const ValueId id : node_.inputs) inputs.push_back(id != kNone ? magnitudes(id) : kNone);
      return builder_.op(node_.op, inputs, node_.attributes);
    }
    if (node_.op != "GRU" && node_.op != "LSTM" && node_.op != "RNN") return kNone;
    return builder_.op("Einsum", {magnitudes(x_), magnitudes(node_.input(1))},
                       {{"equation", std::string("sbi,dgi->sbdg")}});
  }

  ValueId of_elements() {
    if (node_.op == "ReduceSum") return with_axes("ReduceSum", magnitudes(x_));
    if (node_.op == "ReduceMean" || node_.op == "ReduceLogSum") return with_axes("ReduceL1", x_);
    if (node_.op == "GlobalAveragePool") return sum(by_channel(magnitudes(x_), 0), -1);
    if (node_.op != "AveragePool") return kNone;
    const ValueId means = builder_.op(node_.op, {magnitudes(x_)}, node_.attributes);
    return times(means, element_count(node_.get<Shape>("kernel_shape")));
  }

  ValueId of_squares() {
    const std::string& op = node_.op;
    const auto axis = node_.get<int64_t>("axis", -1);
    if (op == "ReduceL2") return with_axes("ReduceSumSquare", x_);
    if (op == "LRN") return times(squares(), node_.get<int64_t>("size"));
    if (op == "LpNormalization") return sum(squares(), axis);
    if (op == "LayerNormalization" || op == "RMSNormalization") {
      return sum(builder_.op("Flatten", {squares()}, {{"axis", axis}}), -1);
    }
    if (op != "InstanceNormalization" && op != "GroupNormalization") return kNone;
    return sum(by_channel(squares(), node_.get<int64_t>("num_groups")), -1);
  }

 private:
  ValueId magnitudes(ValueId id) { return builder_.op("Abs", {id}); }
  ValueId squares() { return builder_.op("Mul", {x_, x_}); }
  ValueId list(Shape sizes) { return builder_.constant("sizes", Tensor::list(std::move(sizes))); }
  ValueId sum(ValueId id, int64_t axis) { return builder_.op("ReduceSum", {id, list({axis})}); }
  /// [batch, groups, the rest]; 0 groups are one per channel.
  ValueId by_channel(ValueId id, int64_t groups) { return builder_.op("Reshape", {id, list({0, groups, -1})}); }

  ValueId times(ValueId id, int64_t count) {
    return builder_.op("Mul", {id, builder_.constant("terms", Tensor::scalar(static_cast<float>(count)))});
  }

  ValueId with_axes(const std::string& op, ValueId id) {
    std::vector<ValueId> inputs = node_.inputs;
    inputs[0] = id;
    return builder_.op(op, inputs, node_.attributes);
  }

  Builder& builder_;
  const Node& node_;
  ValueId x_;
};

}  // namespace

ValueId add_inner_sums(Builder& builder, const Node& node) {
  if (!node.domain.empty() || node.input(0) == kNone) return kNone;
  builder.enter(node.body);
  SumWriter writer(builder, node);
  ValueId sums = writer.of_products();
  if (sums == kNone) sums = writer.of_elements();
  if (sums == kNone) sums = writer.of_squares();
  if (sums != kNone) builder.graph().values[sums].dtype = DType::Float32;
  return sums;
}

}  // namespace bitwright::onnx_format
