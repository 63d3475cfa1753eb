#include "bitwright/api/target_options.h"

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

using Named = std::vector<const Precision*>;

bool has_byte_activations(const Precision& precision) {
  return precision.activations && bits_of(precision.activations->type) == 8;
}

void require_activations(const Recipe& recipe, const Named& named) {
  const auto is_static = [](const Precision* own) { return own->activations.has_value(); };
  if (std::ranges::any_of(named, is_static)) return;
  const auto refuse = [&](std::string_view option) {
    throw usage_error("{} is about the ranges of activations, which {} does not have; choose --precision int8", option,
                      named[0]->name);
  };
  if (!recipe.range_table.empty()) refuse("--range-table");
  if (!recipe.save_range_table.empty()) refuse("--save-range-table");
  if (recipe.ranges == "run-time" && std::ranges::none_of(named, &Precision::dynamic)) refuse("--ranges run-time");
}

void choose_activations(Target& target, const Recipe& recipe, const Named& named) {
  const std::string& wanted = recipe.activation_type;
  // "auto" starts from uint8, and then gives int8 to what is negative.
  const DType type = wanted == "int8" ? DType::Int8 : DType::UInt8;
  const bool is_onnx = target.format == "onnx";
  if (named[0]->dynamic && !is_onnx && wanted == "uint8") {
    throw error("the target {} finds ranges at run time only for int8; leave out --activation-type", target.name);
  }
  if (std::ranges::none_of(named, [](const Precision* own) { return own->dynamic || has_byte_activations(*own); })) {
    throw usage_error(
        "--activation-type is for 8-bit activations, which {} does not have; give --data and choose "
        "--precision int8",
        named[0]->name);
  }
  for (const Precision* own : named) {
    for (const DType needed : {type, wanted == "auto" ? DType::Int8 : type}) {
      if (!has_byte_activations(*own) || activations_of_type(*own, needed) != nullptr) continue;
      throw error("the target {} has no {} activations in its precision {}, which --activation-type {} needs",
                  target.name, to_text(needed), own->name, wanted);
    }
  }
  for (Precision& own : target.precisions) {
    if (own.dynamic && is_onnx && type == DType::Int8) own.other_activations = {{.symmetric = true, .narrow = true}};
    const Scheme* found = has_byte_activations(own) ? activations_of_type(own, type) : nullptr;
    if (found == nullptr) continue;
    const Scheme chosen = *found;
    own.other_activations.push_back(std::exchange(own.activations, chosen).value());
  }
}

/// QuantizeLinear gives plain codes, so the kernels that read packed blocks are out.
void unpack_weights(Target& target, const Recipe& recipe, const Named& named) {
  for (const Precision* own : named) {
    if (is_float(own->weights.type)) continue;
    if (target.format != "onnx") {
      throw error("the target {} cannot quantize weights at run time; leave out --convert-at-run-time", target.name);
    }
    if (bits_of(own->weights.type) != 8 || recipe.block_size != 0) {
      throw usage_error("--convert-at-run-time needs 8-bit weights without blocks, not {}{}", own->name,
                        recipe.block_size != 0 ? " with --block-size" : "");
    }
  }
  for (Precision& own : target.precisions) own.block_ops.clear();
  target.forbidden_ops.insert(target.forbidden_ops.end(), {"*.MatMulNBits", "*.GatherBlockQuantized"});
}

}  // namespace

bool has_own_ranges(const Recipe& recipe) { return !recipe.range_table.empty() || recipe.ranges == "run-time"; }

const Scheme* activations_of_type(const Precision& precision, DType type) {
  const auto other = std::ranges::find(precision.other_activations, type, &Scheme::type);
  if (other != precision.other_activations.end()) return &*other;
  return precision.activations && precision.activations->type == type ? &*precision.activations : nullptr;
}

Target with_options(Target target, const Recipe& recipe, const Named& named) {
  require_activations(recipe, named);
  if (!recipe.activation_type.empty()) choose_activations(target, recipe, named);
  if (recipe.convert_at_run_time) unpack_weights(target, recipe, named);
  // ConvInteger is slower than a float convolution, so a dynamic precision has it only when asked.
  for (Precision& own : target.precisions) {
    const bool lists_ops = own.dynamic && !own.ops.empty() && target.format == "onnx";
    if (lists_ops && has_own_ranges(recipe) && target.allows("ConvInteger")) own.ops.emplace_back("Conv");
  }
  return target;
}

}  // namespace bitwright
