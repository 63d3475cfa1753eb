#include "bitwright/formats/onnx/run_time_weights.h"

#include <numeric>
#include <unordered_map>

#include "bitwright/base/files.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/kernel_writer.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

/// Real numbers, and the encoding that gives their codes.
struct Weight {
  Tensor reals;
  Encoding encoding;
};

Tensor reals_of(const Value& codes, const Tensor& original) {
  const Encoding& encoding = codes.encoding.value();
  Tensor on_grid = dequantize(codes.data, encoding);
  if (original.dtype() != DType::Float32 || original.shape() != on_grid.shape()) return on_grid;
  // QuantizeLinear has all codes of the type. Its kernels may multiply where we divide, so ties are not safe.
  constexpr float kMostSteps = 0.499F;
  Encoding steps = encoding;
  std::ranges::fill(steps.zero_point, 0);
  const Tensor ones = Tensor(on_grid.shape(), std::vector<uint8_t>(on_grid.size(), 1));
  const std::vector<float> step = dequantize(ones, steps).to_vector<float>();
  const std::span<const float> exact = original.values<float>();
  std::vector<float> reals = on_grid.to_vector<float>();
  for (size_t i = 0; i < reals.size(); ++i) {
    if (std::abs(exact[i] - reals[i]) < kMostSteps * step[i]) reals[i] = exact[i];
  }
  return {on_grid.shape(), std::move(reals)};
}

Weight with_last_axes_swapped(Weight weight) {
  const int rank = weight.reals.rank();
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 1], order[rank - 2]);
  std::vector<int64_t>& block = weight.encoding.scheme.granularity.block;
  block.resize(rank);
  std::swap(block[rank - 1], block[rank - 2]);
  weight.reals = weight.reals.transposed(order);
  return weight;
}

/// Every form in which lower() may store a weight.
std::vector<Weight> forms_of(const Value& codes, const Tensor& original) {
  std::vector<Weight> forms{{reals_of(codes, original), codes.encoding.value()}};
  if (codes.data.rank() >= 2) forms.push_back(with_last_axes_swapped(forms[0]));
  if (codes.dtype == DType::Int8) forms.push_back({forms[0].reals, as_unsigned(forms[0].encoding)});
  return forms;
}

void quantize_in_graph(Builder& builder, ValueId id, const Weight& weight) {
  Graph& graph = builder.graph();
  const Value stored = graph.values[id];
  const Encoding& encoding = weight.encoding;
  const Shape shape = encoding.scale.size() > 1 ? Shape{std::ssize(encoding.scale)} : Shape{};
  builder.enter(stored.body);
  const ValueId reals = builder.constant(stored.name + "_q", weight.reals);
  builder.swap_names(reals, id);
  Node node{"QuantizeLinear",
            {reals, builder.constant(stored.name + "_step", Tensor(shape, encoding.scale)),
             builder.constant(stored.name + "_zero", Tensor(shape, encoding.zero_point).cast(stored.dtype))},
            {id}};
  if (!shape.empty()) node.set("axis", int64_t{encoding.scheme.granularity.channel_axis()});
  builder.add(std::move(node));
  graph.values[id].data = {};
  graph.values[id].stored_name.reset();
}

size_t hash_of(const Tensor& tensor) { return std::hash<std::string_view>{}(as_text(tensor.bytes())); }

}  // namespace

Graph with_run_time_weights(Graph lowered, const Graph& typed, const Graph& floats) {
  std::unordered_map<size_t, std::vector<ValueId>> stored;
  for (ValueId id = 0; id < std::ssize(lowered.values); ++id) {
    const Tensor& data = lowered.values[id].data;
    // Zero points are stored like codes, but have no encoding and at most one axis.
    const bool is_codes = data && bits_of(data.dtype()) == 8 && (lowered.values[id].encoding || data.rank() > 1);
    if (is_codes) stored[hash_of(data)].push_back(id);
  }
  Builder builder(lowered);
  for (size_t id = 0; id < typed.values.size(); ++id) {
    const Value& codes = typed.values[id];
    if (!codes.data || !codes.encoding || bits_of(codes.dtype) > 16) continue;
    bool found = false;
    for (const Weight& form : forms_of(codes, id < floats.values.size() ? floats.values[id].data : Tensor{})) {
      if (form.encoding.scheme.granularity.blockwise()) break;
      const Tensor own = quantize(form.reals, form.encoding);
      const auto equals = stored.find(hash_of(own));
      if (equals == stored.end()) continue;
      found = true;
      for (const ValueId equal : equals->second) {
        if (lowered.values[equal].data == own) quantize_in_graph(builder, equal, form);
      }
    }
    if (!found)
      throw error("the runtime cannot convert '{}' to {}; leave out --convert-at-run-time", codes.name,
                  to_text(codes.encoding.value()));
  }
  return sorted(std::move(lowered));
}

}  // namespace bitwright::onnx_format
