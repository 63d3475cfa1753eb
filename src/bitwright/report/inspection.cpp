#include "bitwright/report/inspection.h"

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/report/layout.h"

namespace bitwright {
namespace {

constexpr size_t kMostListed = 12;
constexpr size_t kMostOps = 20;

std::string format_line(const Inspection& inspection) {
  Lines parts = {inspection.format};
  for (const auto& [domain, version] : inspection.opsets) {
    parts.push_back(fmt::format("{} {}", domain.empty() ? "opset" : shortened(domain), version));
  }
  return join_some(parts, kMostListed);
}

Lines node_lines(const std::vector<NodeReport>& nodes) {
  std::map<std::string, Lines> ops_by_precision;
  for (const NodeReport& node : nodes) ops_by_precision[node.precision].push_back(node.op);
  Lines lines;
  for (const auto& [precision, ops] : ops_by_precision) {
    lines.push_back(fmt::format("{} {}: {}", ops.size(), precision == "none" ? "without real numbers" : precision,
                                join_some(tally(ops), kMostOps)));
  }
  return lines;
}

Lines constant_lines(const std::map<std::string, uint64_t>& bytes_by_type) {
  Lines parts;
  for (const auto& [type, bytes] : bytes_by_type) parts.push_back(fmt::format("{} of {}", size_text(bytes), type));
  return parts.empty() ? Lines{} : Lines{join(parts)};
}

std::string scale_text(const QuantizedTensor& tensor) {
  if (tensor.scale.empty()) return "";
  if (tensor.scale.size() == 1) {
    return fmt::format("scale {:.4g}, zero point {}", tensor.scale[0],
                       tensor.zero_point.empty() ? 0 : tensor.zero_point[0]);
  }
  const auto [least, most] = std::ranges::minmax(tensor.scale);
  return fmt::format("{} scales, {:.3g} to {:.3g}", tensor.scale.size(), least, most);
}

Lines quantized_lines(const std::vector<QuantizedTensor>& tensors) {
  if (tensors.empty()) return {};
  std::vector<Lines> rows;
  for (const QuantizedTensor& tensor : tensors) {
    rows.push_back({shortened(tensor.name, 26), tensor.type, tensor.shape, scale_text(tensor)});
  }
  const size_t constants = std::ranges::count_if(tensors, &QuantizedTensor::constant);
  Lines lines = capped(aligned(rows), kMostListed);
  lines.insert(lines.begin(), fmt::format("{} and {}; --json lists every scale", counted(constants, "constant"),
                                          counted(tensors.size() - constants, "activation")));
  return lines;
}

}  // namespace

std::string to_text(const Inspection& inspection) {
  const Lines sections = {
      section("Model", {inspection.model}),
      section("Format", {format_line(inspection)}),
      section("Size", {size_text(inspection.size)}),
      section("Inputs", capped(port_lines(inspection.inputs), kMostListed)),
      section("Outputs", capped(port_lines(inspection.outputs), kMostListed)),
      section("Nodes", node_lines(inspection.nodes)),
      section("Constants", constant_lines(inspection.constant_bytes)),
      section("Quantized", quantized_lines(inspection.quantized)),
  };
  return join(sections, "");
}

std::string to_text(const Verification& verification) {
  const std::string verdict =
      verification.passed() ? "pass" : "FAIL, " + counted(verification.violations.size(), "violation");
  const Lines sections = {
      section("Model", {verification.model}),
      section("Target", {verification.target}),
      section("Verdict", {verdict}),
      section("Nodes", {fmt::format("{} quantized", verification.quantized_nodes)}),
      section("Violations", capped(verification.violations, kMostListed)),
  };
  return join(sections, "");
}

}  // namespace bitwright
