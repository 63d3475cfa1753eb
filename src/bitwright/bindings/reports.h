#pragma once

#include <nanobind/nanobind.h>

namespace bitwright::python {

/// Adds the structs that commands return, as read-only classes. python/bitwright/_native.pyi declares the same.
void add_reports(nanobind::module_& module);

}  // namespace bitwright::python
