// Parameter and Module, under the names that PyTorch has for their members.
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/bindings/nn.h"

namespace bitwright::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using nn::Module;
using nn::ModulePtr;
using nn::Parameter;
using nn::ParameterPtr;

/// An array over `values`, which keeps `owner` alive.
template <class T>
nb::object view_of(std::span<T> values, const Shape& shape, nb::handle owner) {
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  return nb::ndarray<nb::numpy, T>(values.data(), sizes.size(), sizes.data(), owner).cast();
}

nb::object data_of(Self<Parameter> self) { return view_of(self.p->values(), self.p->shape(), self.h); }

nb::object gradient_of(const Parameter& self) {
  if (!self.gradient()) return nb::none();
  const nb::capsule owner(new Tensor(self.gradient()), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return view_of(self.gradient().values<float>(), self.shape(), owner);
}

void set_gradient(Parameter& self, nb::handle array) {
  if (array.is_none()) return self.clear_gradient();
  Parameter copy(Tensor::zeros(DType::Float32, self.shape()));
  copy.assign(tensor_of(array));
  self.clear_gradient();
  self.add_gradient(copy.tensor());
}

nb::object as_term(nb::handle parameter) { return unpacked(Tracing::tuple_of({Tracing::term_of(parameter)})); }

[[noreturn]] void no_attribute(nb::handle self, const std::string& name) {
  throw nb::attribute_error(
      nb::str("'{}' object has no attribute '{}'").format(self.type().attr("__name__"), name).c_str());
}

void add_parameter(nb::module_& module) {
  auto type =
      nb::class_<Parameter>(module, "Parameter", "A float32 array that a module owns. In forward() it acts as a term.")
          .def(
              "__init__",
              [](Parameter* self, nb::handle data, bool trainable) {
                new (self) Parameter(tensor_of(data), trainable);
              },
              "data"_a, "requires_grad"_a = true)
          .def_prop_ro("shape", [](const Parameter& self) { return nb::tuple(nb::cast(self.shape())); })
          .def_prop_rw(
              "data", &data_of, [](Parameter& self, nb::handle data) { self.assign(tensor_of(data)); },
              "The values themselves, not a copy.")
          .def_prop_rw("grad", &gradient_of, &set_gradient, nb::for_setter(nb::arg("value").none()),
                       "A read-only array, or None. Assign to change it.")
          .def_prop_rw("requires_grad", &Parameter::trainable, &Parameter::set_trainable)
          .def("__array__", [](Self<Parameter> self, const nb::args& args,
                               const nb::kwargs& kwargs) { return data_of(self).attr("__array__")(*args, **kwargs); })
          .def("__repr__", [](Self<Parameter> self) { return nb::str("Parameter({})").format(data_of(self)); })
          .def("__getattr__", [](nb::handle self, const std::string& name) -> nb::object {
            if (!Tracing::is_on() || name.starts_with("_")) no_attribute(self, name);
            return as_term(self).attr(name.c_str());
          });
  type.attr("__array_priority__") = 1;
  for (const char* name :
       {"__add__", "__radd__", "__sub__", "__rsub__", "__mul__", "__rmul__", "__truediv__", "__rtruediv__",
        "__matmul__", "__rmatmul__", "__pow__", "__neg__", "__abs__", "__getitem__"}) {
    type.def(name, [name](nb::handle self, const nb::args& args) { return as_term(self).attr(name)(*args); });
  }
}

/// What a Python class derives from. Scripted supplies both functions.
struct Custom : Module {
  explicit Custom(std::string type) : Module(std::move(type)) {}
};

nb::object call(Module& self, const nb::args& inputs) {
  if (Tracing::is_on()) return unpacked(Tracing::tuple_of(Tracing::trace().call(self, Tracing::terms_of(inputs))));
  std::vector<Tensor> tensors = tensors_of(inputs);
  {
    const nb::gil_scoped_release released;
    tensors = self.run(tensors);
  }
  nb::list arrays;
  for (const Tensor& tensor : tensors) arrays.append(array_of(tensor));
  return unpacked(nb::tuple(arrays));
}

nb::object get_part(nb::handle self, const std::string& name) {
  if (nb::inst_ready(self)) {
    const Module& module = nb::cast<const Module&>(self);
    if (const ParameterPtr parameter = module.parameter(name)) return nb::cast(parameter);
    if (const ModulePtr child = module.child(name)) return nb::cast(child);
  }
  no_attribute(self, name);
}

/// Makes `name` free for a part, which __getattr__ finds only if Python finds nothing else.
Module& make_room(nb::handle self, const std::string& name) {
  if (nb::hasattr(self.type(), name.c_str())) {
    throw nb::attribute_error(("'" + name + "' is a member of the module's class; choose another name").c_str());
  }
  self.attr("__dict__").attr("pop")(name, nb::none());
  return nb::cast<Module&>(self);
}

void set_attribute(nb::handle self, const std::string& name, nb::handle value) {
  if (!nb::inst_ready(self)) throw nb::attribute_error("call super().__init__() before setting a module's attributes");
  auto& module = nb::cast<Module&>(self);
  if (nb::isinstance<Module>(value)) return make_room(self, name).add_child(name, nb::cast<ModulePtr>(value));
  if (nb::isinstance<Parameter>(value)) {
    const ParameterPtr old = module.parameter(name);
    const bool is_buffer = std::ranges::count(module.named_buffers(), std::pair(name, old)) > 0;
    return (make_room(self, name).*(is_buffer ? &Module::add_buffer : &Module::add_parameter))(
        name, nb::cast<ParameterPtr>(value));
  }
  if (module.parameter(name) && !value.is_none()) {
    throw nb::type_error(("'" + name + "' is a Parameter; assign to its .data, or assign another Parameter").c_str());
  }
  if (PyObject_GenericSetAttr(self.ptr(), nb::cast(name).ptr(), value.ptr()) != 0) throw nb::python_error();
  if (module.parameter(name) || module.child(name)) module.remove(name);
  // What forward() notes down must not make the graphs for other shapes stale.
  if (!Tracing::is_on()) module.changed();
}

void delete_attribute(Self<Module> self, const std::string& name) {
  const bool is_part = self.p->parameter(name) || self.p->child(name);
  if (!is_part && PyObject_GenericSetAttr(self.h.ptr(), nb::cast(name).ptr(), nullptr) != 0) throw nb::python_error();
  self.p->remove(name);
}

template <class T>
std::vector<T> unnamed(const nn::Named<T>& named) {
  std::vector<T> parts;
  for (const auto& [name, part] : named) parts.push_back(part);
  return parts;
}

nn::Named<ModulePtr> named_modules(const ModulePtr& self) {
  nn::Named<ModulePtr> all = self->descendants();
  all.emplace(all.begin(), "", self);
  return all;
}

nb::dict state_dict(const Module& self) {
  nb::dict arrays;
  for (const auto& [name, parameter] : self.state()) arrays[nb::cast(name)] = array_of(parameter->tensor());
  return arrays;
}

void load_state_dict(Module& self, nb::handle arrays) {
  std::map<std::string, Tensor> tensors;
  for (const nb::handle name : arrays) tensors[nb::cast<std::string>(name)] = tensor_of(arrays[name]);
  self.load_state(tensors);
}

std::string outline(const ModulePtr& self, const std::string& indent) {
  std::string text = nb::cast<std::string>(nb::cast(self).type().attr("__name__")) + "(";
  for (const auto& [name, parameter] : self->named_parameters()) {
    if (self->parameter(name) == parameter)
      text += (text.ends_with("(") ? "" : ", ") + printable(name) + "=" + to_text(parameter->shape());
  }
  for (const auto& [name, child] : self->children())
    text += "\n" + indent + "  " + printable(name) + ": " + outline(child, indent + "  ");
  return text + (self->children().empty() ? "" : "\n" + indent) + ")";
}

bool is_training(const Module& self) {
  return Tracing::is_on() ? Tracing::trace().options().training.value_or(self.training()) : self.training();
}

}  // namespace

void add_nn_module(nb::module_& module) {
  add_parameter(module);
  const auto released = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<Module, Scripted<Custom>>(module, "Module", nb::dynamic_attr(), nb::is_weak_referenceable(),
                                       "Subclass it, assign parameters and modules to attributes, and write forward().")
      .def("__init__",
           [](Self<Module> self) {
             new (static_cast<void*>(self.p))
                 Scripted<Custom>(self.h, nb::cast<std::string>(self.h.type().attr("__name__")));
           })
      .def("__call__", &call, "Computes the outputs of arrays. Inside forward(), it takes and gives terms.")
      .def("__getattr__", &get_part)
      .def("__setattr__", &set_attribute, nb::arg(), nb::arg().none())
      .def("__delattr__", &delete_attribute)
      .def("__repr__", [](const ModulePtr& self) { return outline(self, ""); })
      .def("__deepcopy__", [](const Module& self, nb::handle) { return self.clone(); })
      .def_prop_ro("type", &Module::type)
      .def_prop_rw("name", &Module::name, &Module::set_name)
      .def_prop_ro("training", &is_training)
      .def(
          "train", [](Self<Module> self, bool mode) { return self.p->train(mode), nb::borrow(self.h); },
          "mode"_a = true)
      .def("eval", [](nb::handle self) { return self.attr("train")(false); })
      .def(
          "add_module",
          [](nb::handle self, const std::string& name, ModulePtr child) {
            make_room(self, name).add_child(name, std::move(child));
          },
          "name"_a, "module"_a)
      .def(
          "register_buffer",
          [](nb::handle self, const std::string& name, nb::handle data) {
            make_room(self, name).add_buffer(name, std::make_shared<Parameter>(tensor_of(data)));
          },
          "name"_a, "data"_a)
      .def(
          "update_buffer",
          [](const Module& self, const std::string& name, nb::handle value) {
            Tracing::trace().update(self.parameter(name), Tracing::term_of(value));
          },
          "name"_a, "value"_a, "In forward(): has a term stored in a buffer after each run.")
      .def("parameters", &Module::parameters)
      .def("named_parameters", &Module::named_parameters)
      .def("buffers", [](const Module& self) { return unnamed(self.named_buffers()); })
      .def("named_buffers", &Module::named_buffers)
      .def("children", [](const Module& self) { return unnamed(self.children()); })
      .def("named_children", [](const Module& self) { return self.children(); })
      .def("modules", [](const ModulePtr& self) { return unnamed(named_modules(self)); })
      .def("named_modules", &named_modules)
      .def(
          "requires_grad_",
          [](Self<Module> self, bool on) {
            for (const ParameterPtr& parameter : self.p->parameters()) parameter->set_trainable(on);
            return nb::borrow(self.h);
          },
          "requires_grad"_a = true)
      .def("zero_grad",
           [](const Module& self) {
             for (const ParameterPtr& parameter : self.parameters()) parameter->clear_gradient();
           })
      .def(
          "clone", [](const Module& self) { return self.clone(); }, "A module with parameters and buffers of its own.")
      .def("state_dict", &state_dict, "Copies of the parameters and buffers.")
      .def("load_state_dict", &load_state_dict, "state"_a)
      .def("save", &Module::save, "path"_a, released, "Writes the parameters and buffers, replacing `path` atomically.")
      .def("load", &Module::load, "path"_a, released);
}

}  // namespace bitwright::python
