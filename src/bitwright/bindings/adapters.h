#pragma once

namespace bitwright::python {

/// Hands the library bitwright/_litert.py and bitwright/_hdf5.py. Neither is imported until it is needed.
void add_adapters();

}  // namespace bitwright::python
