// Work on all cores that reports its progress, can be interrupted, and gives the same result on any thread count.
#pragma once

#include <functional>
#include <string_view>

#include "bitwright/base/monitor.h"

namespace bitwright {

class Workers {
 public:
  /// Zero threads means one per core that this process may use.
  explicit Workers(int threads = 0, Monitor monitor = {});

  int threads() const { return threads_; }

  /// Throws if the caller asked to stop.
  void poll() const;
  /// Polls, and shows progress. For loops on the calling thread.
  void report(std::string_view task, size_t done, size_t total) const;

  /// Calls `work(i)` for each i below `count`, starting them in order. Of several failures the one with the lowest
  /// index is thrown. An empty `task` shows no progress.
  void for_each(std::string_view task, size_t count, const std::function<void(size_t)>& work) const;

  /// The same, where `work(i)` returns a second step. Those run one at a time in the order of i, so they may add to
  /// shared sums. At most two per thread wait for their turn.
  void for_each_then(std::string_view task, size_t count,
                     const std::function<std::function<void()>(size_t)>& work) const;

 private:
  int threads_;
  Monitor monitor_;
};

}  // namespace bitwright
