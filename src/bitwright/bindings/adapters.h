#pragma once

namespace bitwright::python {

/// Hands the library the package's adapters, such as bitwright/_litert.py. None is imported until it is needed.
void add_adapters();

}  // namespace bitwright::python
