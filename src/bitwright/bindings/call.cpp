#include "bitwright/bindings/call.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bitwright/cli/progress_bar.h"

namespace bitwright::python {
namespace {

namespace nb = nanobind;

NamedArrays to_arrays(nb::handle list) {
  NamedArrays arrays;
  for (const nb::handle item : list) arrays.emplace_back(nb::cast<std::string>(item[0]), to_tensor(item));
  return arrays;
}

}  // namespace

Bytes to_bytes(nb::handle buffer) {
  using Buffer = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  const auto held = std::make_shared<const Buffer>(nb::cast<Buffer>(buffer));
  return {std::as_bytes(std::span(held->data(), held->size())), held};
}

Tensor to_tensor(nb::handle array) {
  return {dtype_named(nb::cast<std::string>(array[1])).value(), nb::cast<Shape>(array[2]), to_bytes(array[3])};
}

Tensor copied(const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.bytes().view;
  return {tensor.dtype(), tensor.shape(), Bytes::of(std::vector(bytes.begin(), bytes.end()))};
}

nb::str decoded(const std::string& name) {
  return nb::str(nb::bytes(name.data(), name.size()).attr("decode")("utf-8", "replace"));
}

nb::tuple to_python(const std::string& name, const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.bytes().view;
  return nb::make_tuple(decoded(name), std::string(to_text(tensor.dtype())), tensor.shape(),
                        nb::bytearray(bytes.data(), bytes.size()));
}

Model to_model(nb::handle model) {
  using Path = std::filesystem::path;
  if (nb::isinstance<nb::tuple>(model)) return {nb::cast<Path>(model[0]), nb::cast<Path>(model[1])};
  return nb::isinstance<nb::bytes>(model) ? Model(to_bytes(model)) : Model(nb::cast<Path>(model));
}

Call::Call(bool quiet) : monitor_(quiet ? Monitor() : terminal_monitor()) {
  monitor_.interrupted = [this] { return interrupted(); };
}

Data Call::to_data(nb::handle data) {
  if (data.is_none()) return {};
  if (nb::isinstance<nb::list>(data)) return to_arrays(data);
  if (nb::isinstance<nb::tuple>(data)) return Texts{nb::cast<std::vector<std::string>>(data)};
  if (PyIter_Check(data.ptr())) return DataStream([this, data] { return next(data); });
  return nb::cast<std::filesystem::path>(data);
}

Metric Call::to_metric(nb::handle metric) {
  if (metric.is_none()) return {};
  return [this, metric](const std::filesystem::path& path) {
    const nb::gil_scoped_acquire acquired;
    try {
      return nb::cast<double>(metric(path));
    } catch (const nb::python_error&) {
      raised_ = std::current_exception();
      throw Error("the metric raised an exception", Error::Kind::Interrupted);
    }
  };
}

bool Call::interrupted() {
  const nb::gil_scoped_acquire acquired;
  if (!raised_ && PyErr_CheckSignals() != 0) raised_ = std::make_exception_ptr(nb::python_error());
  return raised_ != nullptr;
}

std::optional<NamedArrays> Call::next(nb::handle iterator) {
  const nb::gil_scoped_acquire acquired;
  const nb::object item = nb::steal(PyIter_Next(iterator.ptr()));
  if (item.is_valid()) return to_arrays(item);
  if (!PyErr_Occurred()) return std::nullopt;
  raised_ = std::make_exception_ptr(nb::python_error());
  throw Error("the data's iterator raised an exception", Error::Kind::Interrupted);
}

}  // namespace bitwright::python
