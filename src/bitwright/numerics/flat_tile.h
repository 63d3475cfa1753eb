// A convolution without patches. A few images, or a band of one, are copied with their padding into one long row per
// channel. What a kernel position reads for all outputs is then that row, shifted. A stride splits the row into phases,
// each with every stride-th element. The outputs form a long row too, with unused places where the padding is.
#pragma once

#include <vector>

#include "bitwright/numerics/convolution.h"

namespace bitwright {

/// One axis of a sum of shifted arrays. Output q reads the source at q * stride + each tap's offset, and lies at
/// target_first + q * target_step in the target.
struct Sweep {
  struct Tap {
    int64_t offset;
    int64_t kernel_index;
  };

  std::vector<Tap> taps;
  int64_t source_size;
  int64_t stride;
  int64_t count;
  int64_t target_size;
  int64_t target_first = 0;
  int64_t target_step = 1;

  /// From a convolution's input to its output.
  static Sweep forward(const WindowAxis& axis);
  /// From its output back to those of its inputs whose index modulo the stride is `phase`.
  static Sweep backward(const WindowAxis& axis, int64_t phase);
};

class FlatTile {
 public:
  /// `band` counts outputs of `rows`.
  FlatTile(const Sweep& rows, const Sweep& columns, Interval images, Interval band);

  /// How many places a row of outputs has.
  int64_t places() const { return places_; }
  /// How far apart the rows of neighbouring channels lie.
  int64_t source_stride() const { return phase_size_ * std::ssize(rows_.phases) * std::ssize(columns_.phases); }
  int64_t target_stride() const;
  /// The shift of each tap of each channel, in the order of a weight.
  std::vector<int64_t> shifts(int64_t channels) const;

  /// These copy some of the `channels` of each image, and leave the padding and the unused places as they are.
  void read_source(const float* source, int64_t channels, Interval some, float* flat) const;
  void read_target(const float* target, int64_t channels, Interval some, float* flat) const;
  void write_target(const float* flat, float* target, int64_t channels, Interval some) const;

 private:
  struct Side {
    Side(const Sweep& sweep, Interval outputs);
    /// The places of a phase that hold elements of the source, and not padding.
    Interval filled(int64_t phase) const;

    const Sweep& sweep;
    Interval outputs;
    int64_t lowest = 0;  ///< Of the taps' offsets.
    int64_t origin;      ///< The index in the source of the first place.
    int64_t reach = 0;   ///< The largest shift.
    int64_t pitch;
    std::vector<int64_t> phases;
  };

  template <class Visit>
  void for_each_target_plane(int64_t channels, Interval some, Visit visit) const;

  Side rows_;
  Side columns_;
  Interval images_;
  int64_t image_size_;
  int64_t places_;
  int64_t phase_size_;
};

/// Tiles of about `places` places that cover all outputs. They refer to the sweeps.
std::vector<FlatTile> flat_tiles(const Sweep& rows, const Sweep& columns, int64_t images, int64_t places);

}  // namespace bitwright
