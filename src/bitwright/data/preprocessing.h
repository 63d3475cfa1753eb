// From pictures to the tensor that a model's input takes.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "bitwright/data/data.h"
#include "bitwright/data/image.h"
#include "bitwright/ir/graph.h"

namespace bitwright {

class Preprocessing {
 public:
  /// Throws when the input takes no images, or the options contradict it or each other.
  Preprocessing(const Value& input, const ImageOptions& options);

  /// How many images make one sample.
  size_t batch() const { return layout_.batch; }
  size_t channels() const { return layout_.channels; }

  /// An RGB image in the model's size and channels.
  Image fit(Image image) const;

  /// A batch of fitted images as float32; as uint8 when the input is that and the pixels stay as they are.
  Tensor to_tensor(const std::vector<Image>& images) const;

 private:
  struct Layout {
    int rank = 4;
    int64_t batch = 1;
    int channels = 3;
    bool channels_last = false;
    Extent extent;  ///< Negative where the model leaves it open.
  };

  static Layout layout_of(const Value& input);
  void plan_geometry(const ImageOptions& options);
  Extent scaled_extent(Extent extent) const;
  template <class T>
  Tensor fill(const std::vector<Image>& images) const;

  Layout layout_;
  std::optional<Extent> resize_;
  bool keep_aspect_ = false;  ///< `resize_` is to be covered, not met.
  std::optional<Extent> crop_;
  std::optional<Extent> letterbox_;
  bool bgr_;
  bool raw_pixels_;
  std::vector<std::array<float, 256>> levels_;  ///< What each pixel value becomes, per channel of the model.
};

}  // namespace bitwright
