// Equalising and smoothing give each channel of a tensor a factor and an offset, which a later layer undoes. A file
// does not say so, and they are no error. They are found by comparing the tensor with the float model's.
#pragma once

#include <span>
#include <vector>

#include "bitwright/base/tensor.h"
#include "bitwright/numerics/encoding.h"

namespace bitwright {

/// quantized = gain * float + offset, by channel. The default one changes nothing.
struct ChannelFit {
  struct Line {
    float gain = 1;  ///< 0 for a channel that does not stand for the float model's.
    float offset = 0;
    float copies = 1;  ///< How many channels hold it, whose rounding errors cancel in the next layer.
  };

  bool last_axis = true;  ///< Otherwise the channels lie along axis 1.
  std::vector<Line> lines = std::vector<Line>(1);

  /// Calls `visit(index, line)` for each element of a tensor of this shape, in order.
  template <class Visit>
  void for_each(const Shape& shape, Visit visit) const {
    const auto size = static_cast<size_t>(element_count(shape));
    const size_t run = lines.size() == 1 ? size : last_axis ? 1 : size / shape.at(0) / shape.at(1);
    for (size_t i = 0; i < size;) {
      for (const Line& line : lines) {
        for (const size_t end = std::min(i + run, size); i < end; ++i) visit(i, line);
      }
    }
  }
};

/// What is known about one tensor in both models. Its size does not grow with the samples.
class PairedSums {
 public:
  PairedSums() = default;
  PairedSums(const Shape& shape, std::span<const float> expected, std::span<const float> actual);
  void merge(const PairedSums& later);
  bool empty() const { return axes_.empty(); }

  /// Channels get lines only if `rescaled`, and those explain much.
  /// A copy that does not follow the float model is left out.
  ChannelFit fit(const std::vector<int>& copies, bool rescaled) const;
  /// Of the float model's values, after the fit.
  Range range(const ChannelFit& fit) const;

  struct Channel {
    double count = 0;
    double x = 0;  ///< Sums of the float model's values, and of products with them.
    double y = 0;  ///< The same for the quantized model's.
    double xx = 0;
    double xy = 0;
    double yy = 0;
    Range range;
  };

 private:
  /// By the last axis, and for more than two axes by axis 1. One whose size has varied has a single channel.
  std::vector<std::vector<Channel>> axes_;
  bool has_offsets_ = false;  ///< Only what dense layers read is ever centred, and images are not.
};

}  // namespace bitwright
