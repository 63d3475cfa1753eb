// bitwright._nn, which python/bitwright/nn.py presents.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/shared_ptr.h>

#include "bitwright/nn/trace.h"

namespace bitwright::python {

void add_nn();

/// Its parts, a file each.
void add_nn_terms(nanobind::module_& module);
void add_nn_module(nanobind::module_& module);
void add_nn_layers(nanobind::module_& module);
void add_nn_training(nanobind::module_& module);
void add_nn_models(nanobind::module_& module);

/// From anything that NumPy reads as numbers, sharing its buffer where it can.
Tensor tensor_of(nanobind::handle array);
std::vector<Tensor> tensors_of(nanobind::handle arrays);
/// A copy.
nanobind::object array_of(const Tensor& tensor);

/// While one lives, Python's terms on this thread belong to its trace.
class Tracing {
 public:
  explicit Tracing(nn::Trace& trace);
  ~Tracing();
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;

  static bool is_on();
  /// Throws unless is_on().
  static nn::Trace& trace();
  /// A term, a parameter, or an array, which becomes a constant. None is an omitted operand.
  static nn::Term term_of(nanobind::handle operand);
  /// Of a tuple or a list of operands, or of one.
  static nn::Terms terms_of(nanobind::handle operands);
  static nanobind::tuple tuple_of(const nn::Terms& terms);

 private:
  nn::Trace* trace_;
  uint64_t serial_;
  Tracing* outer_;
};

/// The tuple's only item, or else the tuple.
nanobind::object unpacked(const nanobind::tuple& items);

/// Whether an object, or its class, has another forward() than `base`.
bool replaces_forward(nanobind::handle self, nanobind::handle base);

/// A `Base` inside a Python object, whose class may have a forward() of its own.
template <class Base>
class Scripted final : public Base {
 public:
  template <class... Args>
  explicit Scripted(nanobind::handle self, Args&&... args) : Base(std::forward<Args>(args)...), self_(self) {}

  nn::Terms forward(nn::Trace& trace, const nn::Terms& inputs) override {
    const nanobind::gil_scoped_acquire acquired;
    if constexpr (!std::is_abstract_v<Base>) {
      if (!replaces_forward(self_, nanobind::type<Base>())) return Base::forward(trace, inputs);
    }
    const Tracing tracing(trace);
    return Tracing::terms_of(self_.attr("forward")(*Tracing::tuple_of(inputs)));
  }

 private:
  nn::ModulePtr copy() const override {
    const nanobind::gil_scoped_acquire acquired;
    const nanobind::object twin = nanobind::inst_alloc(self_.type());
    new (nanobind::inst_ptr<Scripted>(twin)) Scripted(twin, static_cast<const Base&>(*this));
    nanobind::inst_mark_ready(twin);
    twin.attr("__dict__").attr("update")(self_.attr("__dict__"));
    return nanobind::cast<nn::ModulePtr>(twin);
  }

  nanobind::handle self_;  ///< The object that holds this one.
};

/// The class for a module that Python may subclass. Its __init__ takes a Self<T>, and calls construct().
template <class T>
auto module_class(nanobind::module_& module, const char* name, const char* doc) {
  return nanobind::class_<T, nn::Module, Scripted<T>>(module, name, doc)
      .def("forward", [](T& self, const nanobind::args& inputs) {
        return unpacked(Tracing::tuple_of(self.T::forward(Tracing::trace(), Tracing::terms_of(inputs))));
      });
}

template <class T>
using Self = nanobind::pointer_and_handle<T>;

template <class T, class... Args>
void construct(Self<T> self, Args&&... args) {
  new (static_cast<void*>(self.p)) Scripted<T>(self.h, std::forward<Args>(args)...);
}

}  // namespace bitwright::python
