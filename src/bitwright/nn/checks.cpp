#include "bitwright/nn/checks.h"

#include "bitwright/base/text.h"

namespace bitwright::nn {

void require_within(std::string_view what, double value, double lowest, double highest) {
  if (std::isfinite(value) && value >= lowest && value <= highest) return;
  const std::string range = !std::isinf(highest)  ? fmt::format("from {:g} to {:g}", lowest, highest)
                            : !std::isinf(lowest) ? fmt::format("finite and at least {:g}", lowest)
                                                  : "finite";
  throw usage_error("{} must be {}, not {:g}", what, range, value);
}

void require_size(std::string_view what, int64_t size) {
  if (size < 1 || size > INT32_MAX) throw usage_error("{} must be from 1 to {}, not {}", what, INT32_MAX, size);
}

Shape checked_sizes(Trace& trace, Term x, int fewest, int most, std::string_view form) {
  const Value value = trace.describe(x);
  if (value.dtype != DType::Float32 && value.dtype != DType::Unknown) {
    throw error("its input is {}; convert it to float32", to_text(value.dtype));
  }
  if (!value.shape) return {};
  if (value.rank() < fewest || value.rank() > most) {
    throw error("its input has shape {}, where it takes {}", to_text(*value.shape), form);
  }
  return sizes_of(*value.shape);
}

Term as_declared(Trace& trace, Term x, const Value& declared) {
  const DType given = trace.describe(x).dtype;
  if (given == declared.dtype || given == DType::Unknown) return x;
  if (is_float(given) != is_float(declared.dtype) || declared.dtype == DType::Unknown) {
    throw error("the input '{}' is {}, not {}", declared.name, to_text(declared.dtype), to_text(given));
  }
  return cast(x, declared.dtype);
}

Term as_float32(Trace& trace, Term x) {
  if (trace.describe(x).dtype == DType::Float32) return x;
  return cast(x, DType::Float32);
}

ParameterPtr checked_weight(const Module& layer, size_t rank) {
  ParameterPtr weight = layer.parameter("weight");
  if (!weight || weight->shape().size() != rank) throw error("it needs a 'weight' of rank {}", rank);
  return weight;
}

void require_axis(const Shape& sizes, int axis, int64_t count, std::string_view what) {
  if (sizes.empty()) return;
  const int64_t found = *(axis < 0 ? sizes.end() + axis : sizes.begin() + axis);
  if (found >= 0 && found != count) {
    throw error("it takes {}, but its input of shape {} has {}", counted(count, what), to_text(to_dims(sizes)), found);
  }
}

}  // namespace bitwright::nn
