#include "bitwright/train/gradient_terms.h"

namespace bitwright::training {
namespace {

Term swap_heads_and_tokens(Term x) { return transpose(x, {0, 2, 1, 3}); }
Term flipped_heads(Term x) { return transpose(x, {0, 1, 3, 2}); }

/// The softmax of the scores that the node's masks leave. Both are [batch, heads, queries, keys].
Term attention_weights(const Backward& n, Term scores) {
  constexpr float kHidden = -1e30F;  // Finite, so that a row without any key gives no NaN.
  const Term mask = n.x(3);
  const bool is_boolean = mask && mask.value().dtype == DType::Bool;
  if (mask) scores = scores + (is_boolean ? (1 - to_float(mask)) * kHidden : op("Max", {mask, mask.scalar(kHidden)}));
  if (n.node.get<int64_t>("is_causal") != 0) {
    const Term above_diagonal = scores.constant(Tensor::scalar<int64_t>(1));
    scores = scores + op("Trilu", {filled(sizes_between(scores, 2), kHidden), above_diagonal});
  }
  const Term weights = op("Softmax", {scores});
  return is_boolean ? weights * to_float(mask) : weights;
}

// y = softmax(scale * q * k' + mask) * v.
Gradients attention(const Backward& n) {
  if (n.x(4) || n.x(6)) throw NoRule{"with a cache"};
  if (n.node.get<float>("softcap") != 0) throw NoRule{"with a soft cap"};
  if (n.node.get<int64_t>("left_window_size", -1) >= 0 || n.node.get<int64_t>("right_window_size", -1) >= 0) {
    throw NoRule{"with a window"};
  }
  require_first_output_only(n);

  // With three axes, the heads lie side by side on the last.
  const auto query_heads = n.node.get<int64_t>("q_num_heads");
  const auto key_heads = n.node.get<int64_t>("kv_num_heads");
  const bool packed = n.x().rank() != 4 && query_heads > 0;
  const auto unpack = [&](Term x, int64_t heads) {
    return packed ? swap_heads_and_tokens(reshape(x, {0, 0, heads, -1})) : x;
  };
  const auto pack = [&](Term x) { return packed ? reshape(swap_heads_and_tokens(x), {0, 0, -1}) : x; };
  const Term q = unpack(n.x(0), query_heads);
  const Term k = unpack(n.x(1), key_heads);
  const Term v = unpack(n.x(2), key_heads);

  // The queries of all heads that share a head of keys count as one longer sequence.
  const auto grouped = [&](Term x) {
    return op("Reshape", {x, concat({sizes_between(k, 0, 2), x.integers({-1}), size_along(x, 3)})});
  };
  const float* given = n.node.find<float>("scale");
  const Term scale = given != nullptr ? q.scalar(*given) : 1 / op("Sqrt", {to_float(size_along(q, 3))});
  const Term scaled = grouped(q * scale);
  const Term by_head = concat({sizes_between(q, 0, 3), size_along(k, 2)});
  const Term weights = attention_weights(n, op("Reshape", {op("MatMul", {scaled, flipped_heads(k)}), by_head}));
  const Term p = grouped(weights);
  const Term dy = grouped(unpack(n.dy(), query_heads));
  const Term dp = op("MatMul", {dy, flipped_heads(v)});
  const Term ds = p * (dp - sum(dp * p, {-1}, true));
  return {pack(reshape_like(op("MatMul", {ds, k}) * scale, q)), pack(op("MatMul", {flipped_heads(ds), scaled})),
          pack(op("MatMul", {flipped_heads(p), dy})),
          n.wants(3) ? sum_to(op("Reshape", {ds, by_head}), n.x(3), weights) : Term{}};
}

// The transpose of a rotation turns the other way.
Gradients rotary_embedding(const Backward& n) {
  if (n.wants(1) || n.wants(2)) throw NoRule{"with learned angles"};
  return {same_op(n, {n.dy(), n.x(1), -n.x(2), n.x(3)})};
}

}  // namespace

Rules attention_rules() { return {{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}}; }

}  // namespace bitwright::training
