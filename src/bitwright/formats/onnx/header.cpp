// A model's opsets and IR version.
#include <algorithm>
#include <array>

#include "bitwright/formats/onnx/proto.h"

namespace bitwright::onnx_format {
namespace {

/// The IR version of the ONNX release that brought an opset.
int64_t ir_version_for(const std::string& domain, int64_t version) {
  struct Release {
    std::string_view domain;
    int64_t opset;
    int64_t ir;
  };
  constexpr std::array<Release, 14> kReleases{{
      {"", 9, 4},
      {"", 10, 5},
      {"", 11, 6},
      {"", 12, 7},
      {"", 15, 8},
      {"", 19, 9},
      {"", 21, 10},
      {"", 23, 11},
      {"", 24, 12},
      {"", 25, 13},
      {"ai.onnx.ml", 2, 6},
      {"ai.onnx.ml", 3, 8},
      {"ai.onnx.ml", 4, 9},
      {"ai.onnx.ml", 5, 10},
  }};
  int64_t ir = 3;
  for (const Release& release : kReleases) {
    if (release.domain == domain && release.opset <= version) ir = release.ir;
  }
  return ir;
}

int64_t ir_version_for(DType dtype) {
  if (bits_of(dtype) == 4) return 10;
  return dtype == DType::BFloat16 ? 4 : 0;
}

}  // namespace

onnx::ModelProto header_of(const Graph& graph, bool has_unlisted_initializers) {
  auto model = message_of<onnx::ModelProto>(graph.extra);
  if (graph.extra.empty()) model.set_producer_name("bitwright");
  int64_t ir = std::max<int64_t>(model.ir_version(), has_unlisted_initializers ? 4 : 1);
  for (const Value& value : graph.values) ir = std::max(ir, ir_version_for(value.dtype));

  std::map<std::string, int64_t> pending = graph.opsets;
  for (const Node& node : graph.nodes) {
    if (!node.domain.empty()) pending.try_emplace(node.domain, 1);
  }
  google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> stored;
  stored.Swap(model.mutable_opset_import());
  for (auto& opset : stored) {
    const auto entry = pending.extract(domain_of(opset.domain()));
    if (!entry) continue;
    if (entry.mapped() != opset.version()) ir = std::max(ir, ir_version_for(entry.key(), entry.mapped()));
    if (entry.key() != opset.domain()) opset.set_domain(entry.key());
    opset.set_version(entry.mapped());
    *model.add_opset_import() = std::move(opset);
  }
  for (const auto& [domain, version] : pending) {
    auto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
    ir = std::max(ir, ir_version_for(domain, version));
  }
  model.set_ir_version(ir);
  return model;
}

}  // namespace bitwright::onnx_format
