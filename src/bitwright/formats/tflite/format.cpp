#include "bitwright/formats/tflite/format.h"

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/flow.h"
#include "bitwright/formats/tflite/op_versions.h"
#include "bitwright/formats/tflite/to_onnx.h"
#include "bitwright/formats/tflite/traits.h"
#include "bitwright/formats/tflite/typed.h"

namespace bitwright::tflite_format {
namespace {

template <Dialect kDialect>
uint64_t write_as(const Graph& graph, const Path& path, const Storage& storage) {
  if (!storage.external_data.empty()) throw usage_error("only ONNX models have external data; leave the option out");
  return write(graph, path, kDialect);
}

/// Tables stay float: onert gives wrong numbers, and no error, when it dequantizes with a scale per row.
Traits circle_traits(const Graph& graph, const Node& node) {
  Traits result = traits(graph, node);
  result.table_slot = -1;
  return result;
}

template <Dialect kDialect>
Format make(const std::string& name, const std::string& default_target) {
  return {
      .name = name,
      .suffix = "." + name,
      .default_target = default_target,
      .product_op = "MUL",
      .sum_op = "ADD",
      .read = read,
      .parse = parse,
      .write = write_as<kDialect>,
      .traits = kDialect == Dialect::Circle ? circle_traits : traits,
      .flow = flow,
      .is_quantized = is_quantized,
      .lower = lower,
      .lift = lift,
      .to_onnx = to_onnx,
      .op_version = op_version,
  };
}

}  // namespace

const Format& format(Dialect dialect) {
  static const Format tflite = make<Dialect::TfLite>("tflite", "litert");
  static const Format circle = make<Dialect::Circle>("circle", "circle");
  return dialect == Dialect::Circle ? circle : tflite;
}

}  // namespace bitwright::tflite_format
