#pragma once

#include <nanobind/nanobind.h>

namespace bitwright::python {

/// Hands the library the package's adapters, such as bitwright/_litert.py. None is imported until it is needed.
/// The module gets serve(), for Ray's workers.
void add_adapters(nanobind::module_& module);

}  // namespace bitwright::python
