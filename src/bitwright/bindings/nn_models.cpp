// What bitwright/_nn_models.py is built on.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bitwright/api/modules.h"
#include "bitwright/bindings/call.h"
#include "bitwright/bindings/nn.h"

namespace bitwright::python {
namespace {

namespace nb = nanobind;

nn::ModulePtr call_extract(nb::handle handle, const std::vector<std::string>& inputs, const Recipe& recipe,
                           bool freeze_statistics) {
  const Model model = to_model(handle);
  const nb::gil_scoped_release released;
  return nn::extract(model, inputs, recipe.outputs, {recipe.input_shape, freeze_statistics});
}

}  // namespace

void add_nn_models(nb::module_& module) { module.def("extract", &call_extract); }

}  // namespace bitwright::python
