// One run of a custom op, as its kernel sees it. For the files of this folder only.
#pragma once

#include <atomic>
#include <span>

#include "bitwright/base/tensor.h"
#include "bitwright/numerics/parallel.h"
#include "bitwright/runtime/onnxruntime.h"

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
              // Each thread takes the next task when it is free, which the runtime's own batches do not.
              std::atomic<int64_t> next = 0;
              std::function<void()> drain = [&] {
                for (int64_t i = next++; i < count; i = next++) work(i);
              };
              const auto call = [](void* function, size_t) { (*static_cast<std::function<void()>*>(function))(); };
              context_.ParallelFor(call, std::min(count, threads_), 0, &drain);
            }};
  }

 private:
  Ort::KernelContext context_;
  int64_t threads_;
};

}  // namespace bitwright
