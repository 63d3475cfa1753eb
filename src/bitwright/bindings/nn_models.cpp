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

nn::ModulePtr call_quantized(const nn::ModulePtr& module, const nn::Quantization& options, const nb::tuple& arrays) {
  const std::vector<Tensor> examples = tensors_of(arrays);
  const nb::gil_scoped_release released;
  return nn::quantized(module, options, examples);
}

nn::ModulePtr call_quantized_conv(nb::handle weight, nb::handle bias, const nn::Conv& like,
                                  const nn::Quantization& options) {
  return nn::quantized_conv(tensor_of(weight), bias.is_none() ? Tensor() : tensor_of(bias), like.options(), options);
}

void call_export(nn::Module& module, const std::filesystem::path& path, const nb::tuple& arrays) {
  const std::vector<Tensor> examples = tensors_of(arrays);
  const nb::gil_scoped_release released;
  nn::export_model(module, path, examples);
}

}  // namespace

void add_nn_models(nb::module_& module) {
  using nn::Quantization;
  nb::class_<Quantization>(module, "Quantization")
      .def(nb::init<>())
      .def_rw("weight_bits", &Quantization::weight_bits)
      .def_rw("activation_bits", &Quantization::activation_bits)
      .def_rw("ranges", &Quantization::ranges)
      .def_rw("momentum", &Quantization::momentum)
      .def_rw("target", &Quantization::target)
      .def_rw("placement", &Quantization::placement)
      .def_rw("exclude", &Quantization::exclude);
  module.def("extract", &call_extract);
  module.def("quantized", &call_quantized);
  module.def("quantized_conv", &call_quantized_conv, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("export", &call_export);
}

}  // namespace bitwright::python
