#include "bitwright/formats/mxnet/operators.h"

#include <numeric>

#include "bitwright/base/text.h"

namespace bitwright::mxnet_format {
namespace {

std::map<std::string, Operator> all_operators() {
  std::map<std::string, Operator> table;
  for (const auto group : {arithmetic_operators, layer_operators, move_operators, norm_operators, pooling_operators,
                           reduction_operators, sequence_operators}) {
    for (const Operator& row : group()) {
      for (const std::string& name : row.names) table.emplace(name, row);
    }
  }
  return table;
}

/// Rotates the axes after the first, so that `second` follows it.
ValueId rotated(Emitter& e, ValueId x, int second) {
  if (e.rank(x) < 3) throw error("its layout needs an input that is known to have 3 axes or more");
  Shape order(e.rank(x));
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + second, order.end());
  return e.transpose(x, order);
}

}  // namespace

const Operator* operator_named(const std::string& name) {
  static const std::map<std::string, Operator> table = all_operators();
  const auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}

Rule unary(const char* op) {
  return [op](Emitter& e) { return e.op(op, {e.in(0)}); };
}

void share_rank(Emitter& e) {
  int rank = e.rank(e.in(0));
  for (const ValueId x : e.inputs()) rank = std::max(rank, e.rank(x));
  for (const ValueId x : e.inputs()) e.with_rank(x, rank);
}

DType dtype_setting(const Settings& settings, DType otherwise) {
  if (!settings.has("dtype")) return otherwise;
  const std::optional<DType> type = dtype_named(settings.text("dtype"));
  if (!type || bits_of(*type) < 8) throw error("the type '{:.40}' is unknown", settings.text("dtype"));
  return *type;
}

Shape kernel_of(const Settings& settings) {
  const size_t count = settings.tuple("kernel").size();
  if (count < 1 || count > 3) throw error("its kernel must have 1 to 3 sizes");
  return settings.per_axis("kernel", count, 1);
}

Shape on_both_sides(const Shape& pads) {
  Shape both = pads;
  both.insert(both.end(), pads.begin(), pads.end());
  return both;
}

bool has_channels_last(const Settings& settings) {
  return settings.choice("layout", {"NCHW", "NCW", "NCDHW", "NHWC", "NWC", "NDHWC"}).ends_with('C');
}

ValueId channels_to_front(Emitter& e, ValueId x) { return rotated(e, x, e.rank(x) - 1); }
ValueId channels_to_back(Emitter& e, ValueId x) { return rotated(e, x, 2); }

}  // namespace bitwright::mxnet_format
