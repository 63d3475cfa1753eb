// What extract() returns. Not installed.
#pragma once

#include "bitwright/api/models.h"
#include "bitwright/nn/graph_module.h"

namespace bitwright::nn {

class Extracted final : public GraphModule {
 public:
  /// `view` is the ONNX form of `source`, and `learned` are constants that it has under the same names.
  Extracted(OpenModel source, Graph view, const std::vector<ValueId>& learned, bool freeze_statistics);

  /// The model in its own format, with the present values of the parameters and buffers. Its files are the original's.
  OpenModel model() const;

 private:
  ModulePtr copy() const override { return std::make_shared<Extracted>(*this); }

  OpenModel source_;
};

}  // namespace bitwright::nn
