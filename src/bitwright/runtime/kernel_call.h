// One run of a custom op, as its kernel sees it. For the files of this folder only.
#pragma once

#include <atomic>
#include <span>

#include "bitwright/base/tensor.h"
#include "bitwright/numerics/parallel.h"
#include "bitwright/runtime/onnxruntime.h"

#ifdef BITWRIGHT_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace bitwright {

class KernelCall {
 public:
  KernelCall(OrtKernelContext* context, int64_t threads) : context_(context), threads_(threads) {}

  Shape shape(size_t input) const { return context_.GetInput(input).GetTensorTypeAndShapeInfo().GetShape(); }
  const float* data(size_t input) const { return context_.GetInput(input).GetTensorData<float>(); }
  std::span<const float> values(size_t input) const {
    return {data(input), static_cast<size_t>(element_count(shape(input)))};
  }
  int64_t integer(size_t input) const { return *context_.GetInput(input).GetTensorData<int64_t>(); }
  /// Once for each output.
  float* output(size_t index, const Shape& shape) const {
    return context_.GetOutput(index, shape).GetTensorMutableData<float>();
  }

  /// On the session's threads.
  Parallel parallel() const {
    if (threads_ == 1) return {};
    return {threads_, [this](int64_t count, const Parallel::Work& work) {
              Tasks tasks{work, count};
              hand_over(&tasks);
              context_.ParallelFor(drain, std::min(count, threads_), 0, &tasks);
              take_over(&tasks.next);
            }};
  }

 private:
  struct Tasks {
    const Parallel::Work& work;
    int64_t count;
    std::atomic<int64_t> next = 0;
  };

  /// Each thread takes the next task when it is free, which the runtime's own batches do not.
  static void drain(void* shared, size_t /*thread*/) {
    take_over(shared);
    Tasks& tasks = *static_cast<Tasks*>(shared);
    for (int64_t i = tasks.next++; i < tasks.count; i = tasks.next++) tasks.work(i);
    hand_over(&tasks.next);
  }

  // ThreadSanitizer cannot see the runtime's pool synchronise.
#ifdef BITWRIGHT_THREAD_SANITIZER
  static void hand_over(void* token) { __tsan_release(token); }
  static void take_over(void* token) { __tsan_acquire(token); }
#else
  static void hand_over(void* /*token*/) {}
  static void take_over(void* /*token*/) {}
#endif

  Ort::KernelContext context_;
  int64_t threads_;
};

}  // namespace bitwright
