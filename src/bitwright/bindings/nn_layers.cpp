// The layers and their initializers.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bitwright/base/error.h"
#include "bitwright/bindings/nn.h"
#include "bitwright/nn/layers.h"

namespace bitwright::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using Sizes = std::variant<int64_t, nn::Size2>;
using Pads = std::variant<int64_t, nn::Size2, std::array<int64_t, 4>, std::string>;
using MaybeCallable = std::optional<nb::callable>;

template <class T>
T chosen(const std::string& word, const nn::Named<T>& choices, const std::string& what) {
  std::string known;
  for (const auto& [name, choice] : choices) {
    if (name == word) return choice;
    known += (known.empty() ? "'" : ", '") + name + "'";
  }
  throw Error(what + " must be one of " + known + ", not " + nb::repr(nb::cast(word)).c_str(), Error::Kind::Usage);
}

nn::Size2 pair_of(const Sizes& sizes) {
  const int64_t* one = std::get_if<int64_t>(&sizes);
  return one != nullptr ? nn::Size2{*one, *one} : std::get<nn::Size2>(sizes);
}

nn::Padding padding_of(const Pads& pads) {
  if (const auto* one = std::get_if<int64_t>(&pads)) return nn::Padding::all(*one);
  if (const auto* two = std::get_if<nn::Size2>(&pads)) return {{(*two)[0], (*two)[1], (*two)[0], (*two)[1]}};
  if (const auto* four = std::get_if<std::array<int64_t, 4>>(&pads)) return {*four};
  return chosen<nn::Padding>(std::get<std::string>(pads), {{"valid", {}}, {"same", {.same = true}}}, "a named padding");
}

/// For the length of a constructor: no layer keeps its initializers.
void take(const MaybeCallable& given, nn::Initializer& initializer) {
  if (given)
    initializer = [function = nb::handle(*given)](const Shape& shape) {
      return tensor_of(function(nb::tuple(nb::cast(shape))));
    };
}

nb::object to_callable(nn::Initializer initializer) {
  return nb::cpp_function(
      [initializer = std::move(initializer)](const Shape& shape) { return array_of(initializer(shape)); });
}

nn::init::Fan fan_of(const std::string& word) {
  using enum nn::init::Fan;
  return chosen<nn::init::Fan>(word, {{"in", In}, {"out", Out}, {"average", Average}}, "fan");
}

void add_initializers(nb::module_ module) {
  using namespace nn::init;
  module.def("constant", [](float value) { return to_callable(constant(value)); }, "value"_a);
  module.def("uniform", [](float min, float max) { return to_callable(uniform(min, max)); }, "min"_a = 0, "max"_a = 1);
  module.def(
      "gauss", [](float mean, float deviation) { return to_callable(gauss(mean, deviation)); }, "mean"_a = 0,
      "deviation"_a = 1);
  module.def("xavier", [](const std::string& fan) { return to_callable(xavier(fan_of(fan))); }, "fan"_a = "in");
  module.def("msra", [](const std::string& fan) { return to_callable(msra(fan_of(fan))); }, "fan"_a = "in");
  module.def("bilinear", [] { return to_callable(bilinear()); });
  module.def("positive_unitball", [] { return to_callable(positive_unitball()); });
}

/// A missing bias reads as None.
void note_bias(nb::handle layer, bool has_one) {
  if (!has_one) layer.attr("__dict__")["bias"] = nb::none();
}

template <class T>
void add_conv(nb::module_& module, const char* name, const char* doc) {
  const auto init = [](Self<T> self, int64_t in, int64_t out, const Sizes& kernel, const Sizes& stride,
                       const Pads& padding, const Sizes& dilation, int64_t groups, bool bias, bool depthwise,
                       const std::optional<std::string>& activation, const MaybeCallable& weight_init,
                       const MaybeCallable& bias_init) {
    nn::ConvOptions options{
        pair_of(kernel), pair_of(stride), padding_of(padding), pair_of(dilation), groups, depthwise, bias};
    if (activation) {
      using enum nn::Activation;
      options.activation = chosen<nn::Activation>(*activation, {{"relu", Relu}, {"relu6", Relu6}}, "activation");
    }
    take(weight_init, options.weight_init);
    take(bias_init, options.bias_init);
    construct(self, in, out, options);
    note_bias(self.h, bias);
  };
  module_class<T>(module, name, doc)
      .def("__init__", init, "in_channels"_a, "out_channels"_a, "kernel_size"_a = 1, "stride"_a = 1, "padding"_a = 0,
           nb::kw_only(), "dilation"_a = 1, "groups"_a = 1, "bias"_a = true, "depthwise"_a = false,
           "activation"_a = nb::none(), "weight_init"_a = nb::none(), "bias_init"_a = nb::none());
}

void init_linear(Self<nn::Linear> self, int64_t in, int64_t out, bool bias, const MaybeCallable& weight_init,
                 const MaybeCallable& bias_init) {
  nn::LinearOptions options{bias};
  take(weight_init, options.weight_init);
  take(bias_init, options.bias_init);
  construct(self, in, out, options);
  note_bias(self.h, bias);
}

void init_sequential(Self<nn::Sequential> self, const nb::args& modules) {
  std::vector<nn::ModulePtr> children;
  if (!nb::try_cast(modules, children))
    throw nb::type_error("Sequential takes modules, each as an argument of its own");
  construct(self, children);
}

/// bitwright/_nn_layers.py makes a class of each.
void add_formulas(nb::module_& module) {
  module_class<nn::Lambda>(module, "Formula", "A layer without parameters.")
      .def("__init__", [](Self<nn::Lambda> self, const nn::Lambda& model) { construct(self, model); });
  module.def("relu", &nn::relu);
  module.def("relu6", &nn::relu6);
  module.def("softmax", &nn::softmax);
  module.def("flatten", &nn::flatten);
  module.def("global_average_pool", &nn::global_average_pool);
  for (const auto& [name, pool] : {std::pair{"max_pool", &nn::max_pool}, {"average_pool", &nn::average_pool}}) {
    module.def(
        name,
        [make = pool](const Sizes& kernel, const std::optional<Sizes>& stride, const Pads& padding) {
          return make({pair_of(kernel), stride ? std::optional(pair_of(*stride)) : std::nullopt, padding_of(padding)});
        },
        nb::arg(), nb::arg().none(), nb::arg());
  }
}

}  // namespace

void add_nn_layers(nb::module_& module) {
  module.def("seed", &nn::seed, "value"_a,
             "Restarts the generator of initializers and dropout. It starts as after seed(0).");
  add_initializers(module.def_submodule("init", "Each gives a function from a shape to an array."));
  add_conv<nn::Conv>(module, "Conv", "A convolution over [batch, channels, height, width].");
  add_conv<nn::ConvTranspose>(module, "ConvTranspose",
                              "A transposed convolution over [batch, channels, height, width].");
  module_class<nn::Linear>(module, "Linear", "x @ weight.T + bias, over the last axis.")
      .def("__init__", &init_linear, "in_features"_a, "out_features"_a, "bias"_a = true, nb::kw_only(),
           "weight_init"_a = nb::none(), "bias_init"_a = nb::none());
  module_class<nn::Dropout>(module, "Dropout",
                            "In training, zeroes elements with probability p, and scales up the rest.")
      .def("__init__", [](Self<nn::Dropout> self, float rate) { construct(self, rate); }, "p"_a = 0.5);
  const nn::BatchNormOptions norm;
  module_class<nn::BatchNorm>(module, "BatchNorm", "Normalises axis 1 of an input with 2 to 4 axes.")
      .def(
          "__init__",
          [](Self<nn::BatchNorm> self, int64_t channels, float epsilon, float momentum) {
            construct(self, channels, nn::BatchNormOptions{epsilon, momentum});
          },
          "num_features"_a, "eps"_a = norm.epsilon, "momentum"_a = norm.momentum);
  module_class<nn::Sequential>(module, "Chain", "Feeds each child's outputs to the next.")
      .def("__init__", &init_sequential);
  add_formulas(module);
}

}  // namespace bitwright::python
