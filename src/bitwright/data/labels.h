// The right answers to samples. docs/training.md describes the files.
#pragma once

#include <unordered_map>

#include "bitwright/data/samples.h"

namespace bitwright {

/// What a model says about one sample.
struct Answers {
  int64_t count = 1;  ///< More than one for a model with a fixed batch, or with an answer per position.
  int64_t classes = 0;
};

/// They go by the samples' names, so they also serve any selection of those.
class Labels {
 public:
  /// `source` is a table of `file,label`, an .npy file, an .npz file with `labels`, or one array. Arrays are in the
  /// order of `samples`. Throws unless each answer to each sample has one label, which is one of the classes.
  Labels(const Data& source, const Samples& samples, Answers answers, const Workers& workers);

  /// A class for each answer to the sample of this name.
  std::span<const int64_t> of(const std::string& sample) const {
    return std::span(values_).subspan(places_.at(sample) * answers_.count, answers_.count);
  }
  Answers answers() const { return answers_; }

 private:
  Answers answers_;
  std::vector<int64_t> values_;
  std::unordered_map<std::string, size_t> places_;
};

/// Labels, and the output of the model whose class scores they are for.
struct LabelledOutput {
  std::string output;
  Labels labels;
};

}  // namespace bitwright
