// What bitwright/_nn_term.py is built on.
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <atomic>

#include "bitwright/base/error.h"
#include "bitwright/bindings/call.h"
#include "bitwright/bindings/nn.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/train/ops.h"

namespace bitwright::python {
namespace {

namespace nb = nanobind;

thread_local Tracing* innermost = nullptr;
std::atomic<uint64_t> serials;

nb::object term_class() { return nb::module_::import_("bitwright._nn_term").attr("Term"); }

Attribute attribute_of(nb::handle value) {
  using Plain =
      std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>, std::vector<std::string>>;
  if (nb::isinstance<nb::bool_>(value)) return int64_t{nb::cast<bool>(value)};
  if (nb::isinstance<nb::float_>(value)) return nb::cast<float>(value);
  Plain plain;
  if (nb::hasattr(value, "__array__") || !nb::try_cast(value, plain)) return tensor_of(value);
  return std::visit([](auto& held) { return Attribute(std::move(held)); }, plain);
}

nb::tuple emit(const std::string& op, const nb::tuple& inputs, const nb::dict& settings, size_t count) {
  const nn::Terms terms = Tracing::terms_of(inputs);
  if (terms.empty() || !terms[0] || count == 0)
    throw Error("an op needs a first input and an output", Error::Kind::Usage);
  Attributes attributes;
  for (const auto [key, value] : settings) attributes.emplace_back(nb::cast<std::string>(key), attribute_of(value));
  return Tracing::tuple_of(training::op_with_outputs(count, op, terms, attributes));
}

nb::tuple describe(nb::handle term) {
  const Value value = Tracing::trace().describe(Tracing::term_of(term));
  return nb::make_tuple(std::string(to_text(value.dtype)), value.shape ? nb::cast(sizes_of(*value.shape)) : nb::none());
}

}  // namespace

Tracing::Tracing(nn::Trace& trace)
    : trace_(&trace),
      serial_(is_on() && innermost->trace_ == &trace ? innermost->serial_ : ++serials),
      outer_(std::exchange(innermost, this)) {}

Tracing::~Tracing() { innermost = outer_; }

bool Tracing::is_on() { return innermost != nullptr; }

nn::Trace& Tracing::trace() {
  if (is_on()) return *innermost->trace_;
  throw Error(
      "terms exist only inside forward() and a loss; call the module itself on arrays, and use a parameter's .data",
      Error::Kind::Usage);
}

nn::Term Tracing::term_of(nb::handle operand) {
  Builder& builder = trace().builder();
  if (operand.is_none()) return {};
  if (nb::isinstance<nn::Parameter>(operand)) return trace().read(nb::cast<nn::ParameterPtr>(operand));
  if (nb::isinstance(operand, term_class())) {
    if (nb::cast<uint64_t>(operand.attr("_trace")) != innermost->serial_) {
      throw Error("a term was kept from another call of forward(); pass it as an input or an output",
                  Error::Kind::Usage);
    }
    return {&builder, nb::cast<ValueId>(operand.attr("_id"))};
  }
  // Copied, as the graph outlives this call.
  const Tensor copy = copied(tensor_of(operand));
  return {&builder, builder.constant("constant", copy.dtype() == DType::Float64 ? copy.cast(DType::Float32) : copy)};
}

nn::Terms Tracing::terms_of(nb::handle operands) {
  if (!nb::isinstance<nb::tuple>(operands) && !nb::isinstance<nb::list>(operands)) return {term_of(operands)};
  nn::Terms terms;
  for (const nb::handle operand : operands) terms.push_back(term_of(operand));
  return terms;
}

nb::tuple Tracing::tuple_of(const nn::Terms& terms) {
  nb::list list;
  for (const nn::Term& term : terms) list.append(term_class()(innermost->serial_, term.id));
  return nb::tuple(list);
}

void add_nn_terms(nb::module_& module) {
  module.def("emit", &emit);
  module.def("describe", &describe);
  module.def("onnx_type", [](nb::handle array) { return onnx_format::onnx_type(tensor_of(array).dtype()); });
  module.def("detach",
             [](nb::handle term) { return unpacked(Tracing::tuple_of({training::detach(Tracing::term_of(term))})); });
}

}  // namespace bitwright::python
