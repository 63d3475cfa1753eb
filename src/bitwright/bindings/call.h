// One call from Python into the library.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>

#include "bitwright/api/commands.h"

namespace bitwright::python {

/// A path, or the bytes of a file.
Model to_model(nanobind::handle model);

/// A name in a file need not be UTF-8. As in a report's JSON, other bytes become U+FFFD.
nanobind::str decoded(const std::string& name);

/// Shares the buffer. The last owner takes the GIL to let go of it.
Bytes to_bytes(nanobind::handle buffer);

/// An array crosses as (name, type, shape, bytes); see bitwright/_data.py. The tensor shares Python's buffer.
Tensor to_tensor(nanobind::handle array);
/// A tensor with bytes of its own, which outlive Python's buffer and are freed without the GIL.
Tensor copied(const Tensor& tensor);
nanobind::tuple to_python(const std::string& name, const Tensor& tensor);

/// Runs work without the GIL. What Python raises meanwhile, in a signal handler, an iterator or a metric, stops the
/// work as an interruption, and is raised again from run().
class Call {
 public:
  explicit Call(bool quiet);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// None, a path, a list of arrays, an iterator of such lists, or a tuple of texts. `data` must outlive the work.
  Data to_data(nanobind::handle data);

  /// None, or a function of a path. It must outlive the work.
  Metric to_metric(nanobind::handle metric);

  /// `work` takes a Monitor, and must touch no Python object.
  template <class Work>
  auto run(Work work) {
    try {
      const nanobind::gil_scoped_release released;
      auto result = work(monitor_);
      if (!raised_) return result;
    } catch (const Error&) {
      if (!raised_) throw;
    }
    std::rethrow_exception(raised_);
  }

 private:
  bool interrupted();
  std::optional<NamedArrays> next(nanobind::handle iterator);

  Monitor monitor_;
  std::exception_ptr raised_;
};

}  // namespace bitwright::python
