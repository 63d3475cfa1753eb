#include "bitwright/bindings/adapters.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bitwright/api/adapters.h"
#include "bitwright/bindings/call.h"

namespace bitwright::python {
namespace {

namespace nb = nanobind;

/// Runs `action` with the GIL. A bitwright.Error becomes an Error, and anything else, such as Ctrl-C, passes through.
template <class Action>
auto in_python(Action action) {
  const nb::gil_scoped_acquire acquired;
  try {
    return action();
  } catch (const nb::python_error& raised) {
    if (!raised.matches(nb::module_::import_("bitwright._error").attr("Error"))) throw;
    throw Error(nb::str(raised.value()).c_str());
  }
}

/// A Ctrl-C that is waiting would be raised inside the object's __del__, where Python drops it, so it is put off.
void release(const nb::object* held) {
  const nb::gil_scoped_acquire acquired;
  const nb::error_scope earlier;
  const bool interrupted = PyErr_CheckSignals() != 0 && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0;
  if (interrupted) PyErr_Clear();
  if (PyErr_Occurred() != nullptr) PyErr_WriteUnraisable(nullptr);
  delete held;
  if (interrupted) PyErr_SetInterrupt();
}

/// An object that any thread may let go of.
std::shared_ptr<const nb::object> shared(nb::object object) { return {new nb::object(std::move(object)), release}; }

/// Copies, so that no later step waits for the GIL to free them.
std::vector<Tensor> to_tensors(nb::handle list) {
  std::vector<Tensor> tensors;
  for (const nb::handle item : list) tensors.push_back(item.is_none() ? Tensor() : copied(to_tensor(item)));
  return tensors;
}

class PythonRunner final : public Runner {
 public:
  explicit PythonRunner(nb::object model)
      : runtime_(nb::cast<std::string>(model.attr("runtime"))), model_(shared(std::move(model))) {}

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const override {
    return in_python([&] {
      nb::list arrays;
      for (const Tensor& tensor : inputs) arrays.append(to_python("", tensor));
      return to_tensors(model_->attr("run")(arrays));
    });
  }

  std::string runtime() const override { return runtime_; }

 private:
  std::string runtime_;
  std::shared_ptr<const nb::object> model_;
};

/// Null if the adapter's runtime is not installed.
template <class... Args>
std::shared_ptr<const Runner> load_runner(const char* adapter, const Args&... args) {
  return in_python([&]() -> std::shared_ptr<const Runner> {
    nb::object model = nb::module_::import_(adapter).attr("load")(args...);
    return model.is_none() ? nullptr : std::make_shared<PythonRunner>(std::move(model));
  });
}

std::shared_ptr<const Runner> load_litert(const Path& file, const std::string& name, bool stateful) {
  return load_runner("bitwright._litert", file, name, stateful);
}

std::shared_ptr<const Runner> load_openvino(const Path& file, const std::string& name) {
  return load_runner("bitwright._openvino", file, name);
}

Hdf5File open_hdf5(const Path& path) {
  return in_python([&] {
    const auto file = shared(nb::module_::import_("bitwright._hdf5").attr("File")(path));
    return Hdf5File{nb::cast<size_t>(file->attr("count")), nb::cast<bool>(file->attr("raw")),
                    [file](size_t index) { return in_python([&] { return to_tensors(file->attr("read")(index)); }); }};
  });
}

Tokenizer load_tokenizer(const std::string& name) {
  return in_python([&] {
    const auto own = shared(nb::module_::import_("bitwright._tokenizer").attr("Tokenizer")(Path(name)));
    const auto encode = [own](std::string_view text) {
      return in_python([&] { return nb::cast<TokenIds>(own->attr("encode")(nb::bytes(text.data(), text.size()))); });
    };
    return Tokenizer{nb::cast<TokenIds>(own->attr("prefix")), nb::cast<TokenIds>(own->attr("suffix")),
                     nb::cast<int64_t>(own->attr("pad")), encode};
  });
}

/// As NumPy arrays that share the bytes, which Ray stores and hands on without pickling a copy.
nb::list from_parcel(const std::vector<Bytes>& parcel) {
  nb::list arrays;
  for (const Bytes& part : parcel) {
    const nb::capsule owner(new Bytes(part), [](void* held) noexcept { delete static_cast<Bytes*>(held); });
    arrays.append(nb::ndarray<nb::numpy, const uint8_t, nb::ndim<1>>(part.view.data(), {part.view.size()}, owner));
  }
  return arrays;
}

std::vector<Bytes> to_parcel(nb::handle arrays) {
  std::vector<Bytes> parcel;
  for (const nb::handle array : arrays) parcel.push_back(to_bytes(array));
  return parcel;
}

class RayCluster final : public Cluster {
 public:
  explicit RayCluster(nb::object cluster) : cluster_(shared(std::move(cluster))) {}

  size_t slots() const override {
    return in_python([&] { return nb::cast<size_t>(cluster_->attr("slots")); });
  }

  Ticket store(const std::vector<Bytes>& parcel) const override {
    return in_python([&] { return shared(cluster_->attr("store")(from_parcel(parcel))); });
  }

  Ticket start(const std::vector<Ticket>& parcels) const override {
    return in_python([&] {
      nb::list stored;
      for (const Ticket& ticket : parcels) stored.append(object_of(ticket));
      return shared(cluster_->attr("start")(stored));
    });
  }

  std::optional<std::vector<Bytes>> result(const Ticket& task) const override {
    return in_python([&] {
      const nb::object arrays = object_of(task).attr("result")();
      return arrays.is_none() ? std::nullopt : std::optional(to_parcel(arrays));
    });
  }

 private:
  static const nb::object& object_of(const Ticket& ticket) { return *static_cast<const nb::object*>(ticket.get()); }

  std::shared_ptr<const nb::object> cluster_;
};

std::shared_ptr<const Cluster> join_ray(const std::string& address, int threads, bool gpu) {
  return in_python([&] {
    const nb::object type = nb::module_::import_("bitwright._ray").attr("Cluster");
    return std::make_shared<RayCluster>(type(decoded(address), threads, gpu));
  });
}

/// Ray cancels a task as Ctrl-C would.
nb::list call_serve(const nb::list& given, int threads) {
  std::vector<std::vector<Bytes>> parcels;
  for (const nb::handle arrays : given) parcels.push_back(to_parcel(arrays));
  return from_parcel(Call(true).run([&](const Monitor& monitor) { return serve(parcels, Workers(threads, monitor)); }));
}

}  // namespace

void add_adapters(nb::module_& module) {
  use_adapters({.litert = load_litert,
                .hdf5 = open_hdf5,
                .tokenizer = load_tokenizer,
                .openvino = load_openvino,
                .ray = join_ray});
  module.def("serve", &call_serve);
}

}  // namespace bitwright::python
