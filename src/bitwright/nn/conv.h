// Convolutions over [batch, channels, height, width].
#pragma once

#include <array>

#include "bitwright/nn/initializers.h"
#include "bitwright/nn/module.h"

namespace bitwright::nn {

/// Height, then width.
using Size2 = std::array<int64_t, 2>;

enum class Activation : uint8_t { None, Relu, Relu6 };

/// Relu, or Clip to the constants 0 and 6.
Term activate(Term x, Activation activation);

struct Padding {
  /// Top, left, bottom, right.
  std::array<int64_t, 4> sides{};
  /// Instead, as much as makes the output's size the input's over the stride, rounded up; for a ConvTranspose, times
  /// the stride. An odd row or column goes at the end.
  bool same = false;

  static Padding all(int64_t size) { return {{size, size, size, size}}; }
};

struct ConvOptions {
  Size2 kernel{1, 1};
  Size2 stride{1, 1};
  Padding padding;
  Size2 dilation{1, 1};
  int64_t groups = 1;
  /// One group per channel. There must be as many outputs as inputs.
  bool depthwise = false;
  bool bias = true;
  Activation activation = Activation::None;
  Initializer weight_init = init::xavier();
  Initializer bias_init = init::constant(0);
};

/// Has "weight" [out, in / groups, height, width] and "bias" [out]. Emits Conv, and then its activation.
class Conv : public Cloneable<Conv> {
 public:
  Conv(int64_t in_channels, int64_t out_channels, ConvOptions options = {});
  const ConvOptions& options() const { return options_; }
  Term apply(Trace& trace, Term x) override;

 private:
  ConvOptions options_;
};

/// Has "weight" [in, out / groups, height, width] and "bias" [out]. The weight is initialized as a Conv's would be.
class ConvTranspose : public Cloneable<ConvTranspose> {
 public:
  ConvTranspose(int64_t in_channels, int64_t out_channels, ConvOptions options = {});
  const ConvOptions& options() const { return options_; }
  Term apply(Trace& trace, Term x) override;

 private:
  ConvOptions options_;
};

}  // namespace bitwright::nn
