#include "bitwright/runtime/training_kernels.h"

#include <array>

#include "bitwright/base/text.h"
#include "bitwright/numerics/batch_norm.h"
#include "bitwright/numerics/convolution.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/numerics/straight_through.h"
#include "bitwright/runtime/kernel_call.h"

namespace bitwright {
namespace {

using Info = Ort::ConstKernelInfo;
using Kernel = std::function<void(const KernelCall&)>;

struct Windows {
  Shape strides;
  Shape dilations;
  Shape pads;
  std::string auto_pad;

  explicit Windows(Info info)
      : strides(info.GetAttributes<int64_t>("strides")),
        dilations(info.GetAttributes<int64_t>("dilations")),
        pads(info.GetAttributes<int64_t>("pads")),
        auto_pad(info.GetAttribute<std::string>("auto_pad")) {}

  /// The rows and the columns. The kernel's sizes are the last of `kernel`.
  std::array<WindowAxis, 2> over(const Shape& input, const Shape& kernel) const {
    const size_t count = strides.size();
    if (input.size() != count + 2) throw error("an input of {} does not have {} axes", to_text(input), count + 2);
    std::array<WindowAxis, 2> axes;
    for (size_t i = 0; i < count; ++i) {
      WindowAxis& axis = axes.at(2 - count + i);
      axis = {input[2 + i], 0, kernel.at(kernel.size() - count + i), strides[i], dilations.at(i), pads.at(i)};
      const int64_t span = (axis.kernel - 1) * axis.dilation + 1;
      int64_t padding = axis.pad + pads.at(count + i);
      if (auto_pad.starts_with("SAME")) {
        padding = std::max<int64_t>((axis.input - 1) / axis.stride * axis.stride + span - axis.input, 0);
        axis.pad = auto_pad == "SAME_UPPER" ? padding / 2 : padding - padding / 2;
      }
      axis.output = axis.input + padding < span ? 0 : (axis.input + padding - span) / axis.stride + 1;
    }
    return axes;
  }

  Convolution convolution(const Shape& x, const Shape& w, int64_t groups) const {
    const auto [rows, columns] = over(x, w);
    if (w.size() != x.size() || x[1] != w[1] * groups || w[0] % groups != 0 || rows.output * columns.output == 0) {
      throw error("a weight of {} in {} does not fit an input of {}", to_text(w), counted(groups, "group"), to_text(x));
    }
    return {x[0], x[1], w[0], groups, rows, columns};
  }
};

Batch batch_of(const Shape& shape, size_t channels) {
  if (shape.size() < 2 || std::cmp_not_equal(shape[1], channels)) {
    throw error("an input of {} does not have {} on axis 1", to_text(shape), counted(channels, "channel"));
  }
  return {shape[0], shape[1], element_count(Shape(shape.begin() + 2, shape.end()))};
}

Kernel conv(Info info) {
  return [windows = Windows(info), groups = info.GetAttribute<int64_t>("group")](const KernelCall& call) {
    const Convolution shape = windows.convolution(call.shape(0), call.shape(1), groups);
    Shape output{shape.images, shape.output_channels, shape.rows.output, shape.columns.output};
    if (windows.strides.size() == 1) output.erase(output.begin() + 2);
    const std::span<const float> bias = call.values(2);
    if (!bias.empty()) batch_of(output, bias.size());
    convolve(shape, call.data(0), call.data(1), bias.empty() ? nullptr : bias.data(), call.output(0, output),
             call.parallel());
  };
}

Kernel conv_gradient(Info info) {
  return [windows = Windows(info), groups = info.GetAttribute<int64_t>("group"),
          wanted = info.GetAttribute<int64_t>("wanted")](const KernelCall& call) {
    Convolution shape = windows.convolution(call.shape(0), call.shape(1), groups);
    const Shape dy_shape = call.shape(2);
    shape.columns.output = dy_shape.back();
    shape.rows.output = dy_shape.size() == 4 ? dy_shape[2] : 1;
    const auto output = [&](size_t index, const Shape& own) {
      float* data = call.output(index, (wanted >> index & 1) != 0 ? own : Shape{0});
      return (wanted >> index & 1) != 0 ? data : nullptr;
    };
    const float* dy = call.data(2);
    if (float* dw = output(1, call.shape(1))) weight_gradient(shape, call.data(0), dy, dw, call.parallel());
    if (float* dx = output(0, call.shape(0))) input_gradient(shape, dy, call.data(1), dx, call.parallel());
    if (float* dbias = output(2, {shape.output_channels})) {
      const Batch batch = batch_of(dy_shape, shape.output_channels);
      call.parallel().for_each(batch.channels, [&](int64_t c) { dbias[c] = channel_sum(batch, c, dy); });
    }
  };
}

Kernel pool_gradient(Info info) {
  return [windows = Windows(info), kernel = info.GetAttributes<int64_t>("kernel_shape")](const KernelCall& call) {
    const Shape x = call.shape(0);
    const Shape dy = call.shape(1);
    auto [rows, columns] = windows.over(x, kernel);
    columns.output = dy.back();  // which `ceil_mode` may have raised
    rows.output = dy.size() == 4 ? dy[2] : 1;
    max_pool_gradient(x[0] * x[1], rows, columns, call.data(0), call.data(1), call.output(0, x), call.parallel());
  };
}

Kernel batch_norm(Info info) {
  return [epsilon = info.GetAttribute<float>("epsilon")](const KernelCall& call) {
    const std::span<const float> gain = call.values(1);
    const std::span<const float> offset = call.values(2);
    const Batch batch = batch_of(call.shape(0), gain.size() == offset.size() ? gain.size() : 0);
    const float* x = call.data(0);
    float* y = call.output(0, call.shape(0));
    float* mean = call.output(1, call.shape(1));
    float* variance = call.output(2, call.shape(1));
    call.parallel().for_each(batch.channels, [&](int64_t c) {
      ChannelNorm norm{gain[c], offset[c], epsilon};
      normalise_channel(batch, c, norm, x, y);
      mean[c] = norm.mean;
      variance[c] = norm.variance;
    });
  };
}

Kernel batch_norm_gradient(Info info) {
  return [epsilon = info.GetAttribute<float>("epsilon")](const KernelCall& call) {
    const Batch batch = batch_of(call.shape(0), call.values(1).size());
    const auto [x, gain, mean, variance, dy] =
        std::array{call.data(0), call.data(1), call.data(2), call.data(3), call.data(4)};
    float* dx = call.output(0, call.shape(0));
    float* dgain = call.output(1, call.shape(1));
    float* doffset = call.output(2, call.shape(1));
    call.parallel().for_each(batch.channels, [&](int64_t c) {
      std::tie(dgain[c], doffset[c]) =
          channel_norm_gradient(batch, c, {gain[c], 0, epsilon, mean[c], variance[c]}, x, dy, dx);
    });
  };
}

auto fake_quantization(Info info) {
  const auto range = [&](const char* min, const char* max) {
    return Range{info.GetAttribute<float>(min), info.GetAttribute<float>(max)};
  };
  return [codes = range("lowest", "highest"), clamp = range("min", "max"),
          axis = static_cast<int>(info.GetAttribute<int64_t>("axis"))](const KernelCall& call) {
    FakeQuantization how{call.shape(0), {}, call.values(1), call.values(2), codes, clamp};
    if (axis >= 0) how.granularity = Granularity::per_channel(axis);
    const auto blocks = static_cast<size_t>(axis >= 0 ? how.shape.at(axis) : 1);
    if (how.scale.size() != blocks || how.zero.size() != blocks) {
      throw error("an input of {} needs {} and as many zero points", to_text(how.shape), counted(blocks, "scale"));
    }
    if (call.integer(3) >= 0) how.seed = call.integer(3);
    return how;
  };
}

Kernel rounding(Info info) {
  return [read = fake_quantization(info)](const KernelCall& call) {
    fake_quantize(read(call), call.data(0), call.output(0, call.shape(0)), call.parallel());
  };
}

Kernel rounding_gradient(Info info) {
  return [read = fake_quantization(info)](const KernelCall& call) {
    fake_quantize_gradient(read(call), call.data(0), call.data(4), call.output(0, call.shape(0)),
                           call.output(1, call.shape(1)), call.parallel());
  };
}

Kernel dropout(Info info) {
  return [rate = info.GetAttribute<float>("rate")](const KernelCall& call) {
    drop_out(call.values(0), rate, call.integer(1), call.output(0, call.shape(0)));
  };
}

Kernel extremes(Info /*info*/) {
  return [](const KernelCall& call) {
    const std::span<const float> x = call.values(0);
    const Parallel parallel = call.parallel();
    std::vector<Range> ranges(parallel.threads);
    parallel.for_each(parallel.threads, [&](int64_t part) {
      const Interval own = Interval{0, std::ssize(x)}.part(part, parallel.threads);
      ranges[part] = extent_of(x.subspan(own.begin, own.size())).range;
    });
    Range all;
    for (const Range range : ranges) all = all.hull(range);
    *call.output(0, {}) = all.empty() ? 0 : all.min;
    *call.output(1, {}) = all.empty() ? 0 : all.max;
  };
}

// The runtime's templates call these members by name.
// NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static)
struct NodeKernel {
  Kernel kernel;
  int64_t threads;

  OrtStatusPtr ComputeV2(OrtKernelContext* context) const {
    try {
      kernel(KernelCall(context, threads));
    } catch (const std::exception& failure) {
      return Ort::GetApi().CreateStatus(ORT_FAIL, failure.what());
    }
    return nullptr;
  }
};

struct Op : Ort::CustomOpBase<Op, NodeKernel, true> {
  const char* name;
  std::string_view inputs;  ///< A letter each: f for float32, i for int64.
  size_t outputs;
  Kernel (*make)(Info);

  Op(const char* own_name, std::string_view own_inputs, size_t own_outputs, Kernel (*own_make)(Info))
      : name(own_name), inputs(own_inputs), outputs(own_outputs), make(own_make) {
    version = kOnnxRuntimeApi;
  }
  OrtStatusPtr CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* info, void** kernel) const {
    *kernel = new NodeKernel{make(Info(info)), Info(info).GetAttribute<int64_t>("threads")};
    return nullptr;
  }
  const char* GetName() const { return name; }
  size_t GetInputTypeCount() const { return inputs.size(); }
  size_t GetOutputTypeCount() const { return outputs; }
  ONNXTensorElementDataType GetInputType(size_t index) const {
    return inputs[index] == 'f' ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT : ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
  }
  ONNXTensorElementDataType GetOutputType(size_t /*index*/) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
};
// NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

}  // namespace

OrtCustomOpDomain* training_domain() {
  static const std::array ops{Op("Conv", "fff", 1, conv),
                              Op("ConvGrad", "fff", 3, conv_gradient),
                              Op("MaxPoolGrad", "ff", 1, pool_gradient),
                              Op("BatchNorm", "fff", 3, batch_norm),
                              Op("BatchNormGrad", "fffff", 3, batch_norm_gradient),
                              Op("FakeQuantize", "fffi", 1, rounding),
                              Op("FakeQuantizeGrad", "fffif", 2, rounding_gradient),
                              Op("Dropout", "fi", 1, dropout),
                              Op("Extremes", "f", 2, extremes)};
  static OrtCustomOpDomain* const shared = [] {
    Ort::CustomOpDomain domain(kTrainingDomain);
    for (const Op& op : ops) domain.Add(&op);
    return domain.release();
  }();
  return shared;
}

}  // namespace bitwright
