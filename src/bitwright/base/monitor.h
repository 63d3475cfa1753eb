#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace bitwright {

/// How a caller watches long work. Both are optional, and are called only on the thread that started the work.
struct Monitor {
  /// Called several times a second, and with `done == total` when the task ends. `total` is 0 when it is not known.
  std::function<void(std::string_view task, size_t done, size_t total)> progress;
  /// Returning true stops the work with an Error of kind Interrupted.
  std::function<bool()> interrupted;
};

}  // namespace bitwright
