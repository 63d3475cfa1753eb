// The geometry that convolutions and pools share.
#pragma once

#include "bitwright/nn/conv.h"

namespace bitwright::nn {

inline constexpr std::string_view kImages = "[batch,channels,height,width]";

struct Window {
  Size2 kernel;
  Size2 stride;
  Padding padding;
  Size2 dilation{1, 1};

  /// Throws unless every size is possible. `type` is the module's.
  void check(const std::string& type) const;
  /// Of a Conv or a pool over an input of these sizes; see checked_sizes().
  Attributes attributes(const Shape& input) const;
  Attributes transposed_attributes() const;
};

}  // namespace bitwright::nn
