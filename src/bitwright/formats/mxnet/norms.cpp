// Normalisations and softmaxes.
#include "bitwright/formats/mxnet/operators.h"

namespace bitwright::mxnet_format {
namespace {

bool is_axis(const Emitter& e, ValueId x, int64_t axis, int64_t wanted) {
  const int rank = e.rank(x);
  return rank < 0 ? axis == wanted : from_front(axis, rank) == (wanted < 0 ? wanted + rank : wanted);
}

/// A parameter with a number for each place along `axis` of `x`, in the type of `x`.
ValueId parameter(Emitter& e, size_t index, ValueId x, int64_t axis) {
  e.require_shape(e.in(index), {e.size(x, axis)});
  return e.cast(e.in(index, 1), e.dtype(x));
}

ValueId batch_norm(Emitter& e) {
  const Settings& s = e.settings();
  const int64_t axis = s.axis("axis", 1);
  const double epsilon = s.number("eps", 1e-3);
  // A float16 model keeps these parameters in float32, and computes in that.
  const ValueId x = e.dtype(e.in(0)) == DType::Float16 ? e.cast(e.in(0), e.dtype(e.in(4))) : e.in(0);
  const ValueId beta = parameter(e, 2, x, axis);
  const ValueId mean = parameter(e, 3, x, axis);
  const ValueId variance = parameter(e, 4, x, axis);
  ValueId gamma = parameter(e, 1, x, axis);
  if (s.flag("fix_gamma", true)) {
    const Tensor stored = e.data(e.in(1));
    gamma = stored ? e.constant(Tensor::list(std::vector<float>(stored.size(), 1)).cast(e.dtype(x)), "gamma")
                   : e.filled(e.sizes(gamma), Tensor::scalar(1.0F).cast(e.dtype(x)));
  }

  ValueId y = kNone;
  if (is_axis(e, x, axis, 1)) {
    const double momentum = s.flag("use_global_stats", false) ? 1 : s.number("momentum", 0.9);
    y = e.op("BatchNormalization", {x, gamma, beta, mean, variance},
             {{"epsilon", static_cast<float>(epsilon)}, {"momentum", static_cast<float>(momentum)}});
  } else {
    const ValueId scale = e.op("Div", {gamma, e.op("Sqrt", {e.op("Add", {variance, e.number(epsilon, x)})})});
    const ValueId shift = e.op("Sub", {beta, e.op("Mul", {mean, scale})});
    y = e.op("Add", {e.op("Mul", {x, e.along(scale, x, axis)}), e.along(shift, x, axis)});
  }
  return e.cast(e.chief(y), e.dtype(e.in(0)));
}

ValueId layer_norm(Emitter& e) {
  const int64_t axis = e.settings().axis("axis", -1);
  const double epsilon = e.settings().number("eps", 1e-5);
  const ValueId x = e.in(0);
  const ValueId gamma = parameter(e, 1, x, axis);
  const ValueId beta = parameter(e, 2, x, axis);
  if (is_axis(e, x, axis, -1)) {
    return e.op("LayerNormalization", {x, gamma, beta}, {{"epsilon", static_cast<float>(epsilon)}});
  }
  const ValueId axes = e.list({axis});
  const ValueId centred = e.op("Sub", {x, e.op("ReduceMean", {x, axes})});
  const ValueId variance = e.op("ReduceMean", {e.op("Mul", {centred, centred}), axes});
  const ValueId normal = e.op("Div", {centred, e.op("Sqrt", {e.op("Add", {variance, e.number(epsilon, x)})})});
  return e.op("Add", {e.op("Mul", {normal, e.along(gamma, x, axis)}), e.along(beta, x, axis)});
}

ValueId instance_norm(Emitter& e) {
  const ValueId x = e.in(0);
  return e.op("InstanceNormalization", {x, parameter(e, 1, x, 1), parameter(e, 2, x, 1)},
              {{"epsilon", static_cast<float>(e.settings().number("eps", 1e-3))}});
}

ValueId local_response_norm(Emitter& e) {
  const Settings& s = e.settings();
  return e.op("LRN", {e.in(0, 4)},
              {{"size", s.positive("nsize")},
               {"alpha", static_cast<float>(s.number("alpha", 1e-4))},
               {"beta", static_cast<float>(s.number("beta", 0.75))},
               {"bias", static_cast<float>(s.number("knorm", 2))}});
}

ValueId l2_norm(Emitter& e) {
  const ValueId x = e.in(0);
  const std::string mode = e.settings().choice("mode", {"instance", "channel", "spatial"});
  const ValueId axes = mode == "channel" ? e.list({1}) : e.axes_from(x, mode == "instance" ? 1 : 2);
  const ValueId squares = e.op("ReduceSumSquare", {x, axes});
  return e.op("Div", {x, e.op("Sqrt", {e.op("Add", {squares, e.number(e.settings().number("eps", 1e-10), x)})})});
}

template <bool Logarithm>
ValueId softmax(Emitter& e) {
  const Settings& s = e.settings();
  const int64_t axis = s.axis("axis", -1);
  const char* op = Logarithm ? "LogSoftmax" : "Softmax";
  ValueId x = e.cast(e.in(0), dtype_setting(s, e.dtype(e.in(0))));
  if (s.number("temperature", 1) != 1) x = e.op("Div", {x, e.number(s.number("temperature"), x)});
  if (!s.flag("use_length")) return e.op(op, {x}, {{"axis", axis}});

  const ValueId lengths = e.op("Unsqueeze", {e.cast(e.in(1), DType::Int64), e.list({axis})});
  const ValueId kept = e.op("Less", {e.along(e.count_to(e.size_of(x, axis)), x, axis), lengths});
  const ValueId masked = e.op("Where", {kept, x, e.number(-std::numeric_limits<double>::infinity(), x)});
  const ValueId y = e.chief(e.op(op, {masked}, {{"axis", axis}}));
  return e.with_rank(e.op("Where", {kept, y, e.number(0, x)}), e.rank(x));
}

ValueId softmax_output(Emitter& e) {
  const ValueId x = e.in(0);
  if (e.settings().flag("multi_output")) return e.op("Softmax", {x}, {{"axis", int64_t{1}}});
  if (e.settings().flag("preserve_shape") || e.rank(x) == 2) return e.op("Softmax", {x});
  return e.shaped_like(e.chief(e.op("Softmax", {e.op("Flatten", {x})})), x);
}

ValueId softmax_activation(Emitter& e) {
  const bool channel = e.settings().choice("mode", {"instance", "channel"}) == "channel";
  return e.op("Softmax", {e.in(0)}, {{"axis", int64_t{channel ? 1 : -1}}});
}

}  // namespace

Operators norm_operators() {
  return {
      {{"BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm", "_contrib_SyncBatchNorm", "_npx_batch_norm"}, "SP", batch_norm},
      {{"LayerNorm", "_npx_layer_norm"}, "SP", layer_norm},
      {{"InstanceNorm", "_npx_instance_norm"}, "SP", instance_norm},
      {{"LRN"}, "S", local_response_norm, expects_rank<4>},
      {{"L2Normalization"}, "S", l2_norm},
      {{"softmax", "_npx_softmax"}, "SD", softmax<false>},
      {{"log_softmax", "_npx_log_softmax"}, "SD", softmax<true>},
      {{"SoftmaxOutput", "Softmax"}, "SL", softmax_output},
      {{"SoftmaxActivation"}, "S", softmax_activation},
  };
}

}  // namespace bitwright::mxnet_format
