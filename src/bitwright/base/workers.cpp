#include "bitwright/base/workers.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "bitwright/base/error.h"

namespace bitwright {
namespace {

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/// The state that the threads of one for_each_then share.
class Loop {
 public:
  using Step = std::function<void()>;

  Loop(size_t count, size_t window) : end_(count), window_(window) {}

  void serve(const std::function<Step(size_t)>& work) {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return started_ >= end_ || waiting_.size() < window_ || !has_second_steps_; });
      if (started_ >= end_) return;
      const size_t index = started_++;
      Step step;
      attempt(lock, index, [&] { step = work(index); });
      has_second_steps_ = has_second_steps_ || step;
      waiting_.emplace(index, std::move(step));
      while (finished_ < end_ && waiting_.contains(finished_)) {
        step = std::move(waiting_.extract(finished_).mapped());
        if (step) attempt(lock, finished_, [&] { std::exchange(step, nullptr)(); });
        ++finished_;
      }
      changed_.notify_all();
    }
  }

  /// Waits a moment, and returns how many items are done; nothing once the loop is over.
  std::optional<size_t> wait() {
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, std::chrono::milliseconds(50), [&] { return finished_ >= end_; })) return std::nullopt;
    return finished_;
  }

  void cancel() {
    const std::scoped_lock lock(mutex_);
    end_ = 0;
    changed_.notify_all();
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  /// Runs `action` unlocked. A failure ends the loop at `index`, so lower indices still get to report theirs.
  void attempt(std::unique_lock<std::mutex>& lock, size_t index, const Step& action) {
    lock.unlock();
    std::exception_ptr failure;
    try {
      action();
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure && index < end_) {
      end_ = index;
      failure_ = failure;
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  size_t started_ = 0;
  size_t finished_ = 0;
  size_t end_;
  size_t window_;
  bool has_second_steps_ = false;
  std::map<size_t, Step> waiting_;
  std::exception_ptr failure_;
};

}  // namespace

Workers::Workers(int threads, Monitor monitor)
    : threads_(threads > 0 ? threads : usable_cores()), monitor_(std::move(monitor)) {}

void Workers::poll() const {
  if (monitor_.interrupted && monitor_.interrupted()) throw Error("interrupted", Error::Kind::Interrupted);
}

void Workers::report(std::string_view task, size_t done, size_t total) const {
  poll();
  if (monitor_.progress && !task.empty()) monitor_.progress(task, done, total);
}

void Workers::for_each(std::string_view task, size_t count, const std::function<void(size_t)>& work) const {
  for_each_then(task, count, [&](size_t index) {
    work(index);
    return nullptr;
  });
}

void Workers::for_each_then(std::string_view task, size_t count,
                            const std::function<std::function<void()>(size_t)>& work) const {
  if (count == 0) return;
  Loop loop(count, 2 * static_cast<size_t>(threads_));
  {
    std::vector<std::jthread> threads;
    try {
      for (size_t i = 0; i < std::min<size_t>(threads_, count); ++i) threads.emplace_back([&] { loop.serve(work); });
      while (const auto done = loop.wait()) report(task, *done, count);
    } catch (...) {
      loop.cancel();
      throw;
    }
  }
  loop.rethrow();
  report(task, count, count);
}

}  // namespace bitwright
