#include "bitwright/bindings/nn.h"

#include "bitwright/bindings/call.h"

namespace bitwright::python {

namespace nb = nanobind;

void add_nn() {
  // A module holds its children where Python's collector does not look, so some are still there at exit.
  nb::set_leak_warnings(false);
  auto module = nb::borrow<nb::module_>(PyImport_AddModule("bitwright._nn"));
  add_nn_terms(module);
  add_nn_module(module);
  add_nn_layers(module);
  add_nn_training(module);
  add_nn_models(module);
}

Tensor tensor_of(nb::handle array) {
  return to_tensor(nb::module_::import_("bitwright._data").attr("native_array")(array));
}

std::vector<Tensor> tensors_of(nb::handle arrays) {
  std::vector<Tensor> tensors;
  for (const nb::handle array : arrays) tensors.push_back(tensor_of(array));
  return tensors;
}

nb::object array_of(const Tensor& tensor) {
  return nb::module_::import_("bitwright._data").attr("from_native")(to_python("", tensor));
}

bool replaces_forward(nb::handle self, nb::handle base) {
  return nb::cast<nb::dict>(self.attr("__dict__")).contains("forward") ||
         !self.type().attr("forward").is(base.attr("forward"));
}

nb::object unpacked(const nb::tuple& items) { return items.size() == 1 ? nb::object(items[0]) : nb::object(items); }

}  // namespace bitwright::python
