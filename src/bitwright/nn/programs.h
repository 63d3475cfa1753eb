// Traced graphs that are ready to run, and a store of the latest ones.
#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "bitwright/nn/trace.h"
#include "bitwright/train/step.h"

namespace bitwright::nn {

class Program {
 public:
  struct Result {
    std::vector<Tensor> outputs;
    std::vector<Tensor> updates;
    std::vector<std::pair<ParameterPtr, Tensor>> gradients;
  };

  /// Ends `trace`. With `differentiated`, the first output is a loss.
  Program(Trace& trace, Terms outputs, bool differentiated, int threads);

  /// Changes no parameter or buffer.
  Result run(const std::vector<Tensor>& inputs) const;
  void update_buffers(const Result& result) const;
  const std::vector<std::string>& stops() const { return step_->stops(); }

 private:
  size_t output_count_;
  std::vector<std::string> requirements_;
  std::vector<ValueId> feeds_;
  std::map<ValueId, ParameterPtr> reads_;
  ValueId seed_;
  std::vector<ParameterPtr> updated_;
  std::vector<ParameterPtr> trained_;
  std::optional<training::Step> step_;
};

class Programs {
 public:
  using Emit = std::function<Terms(Trace&, const Terms& inputs)>;

  explicit Programs(bool differentiated = false) : differentiated_(differentiated) {}

  /// The program for `module` as it is now and inputs like these, of which the last `targets` are a loss's.
  std::shared_ptr<const Program> find(const Module& module, const std::vector<Tensor>& inputs, size_t targets,
                                      const Emit& emit);

 private:
  bool differentiated_;
  std::mutex mutex_;
  /// The last one used comes first.
  std::list<std::pair<std::vector<uint64_t>, std::shared_ptr<const Program>>> recent_;
};

}  // namespace bitwright::nn
