#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/model.h"
#include "bitwright/formats/tflite/op_options.h"
#include "bitwright/formats/tflite/op_versions.h"
#include "bitwright/formats/tflite/tensors.h"

namespace bitwright::tflite_format {
namespace {

constexpr std::string_view kMemoryPlan = "OfflineMemoryAllocation";
/// Metadata that count tensors or operators, and so hold only for the graph as it was read.
const std::set<std::string_view> kPositionalMetadata{kMemoryPlan, "model_control_dependencies", "ONE_op_table",
                                                     "ONE_execution_plan_table"};

/// The values that a subgraph holds, in order. A value's tensor index is its place here.
struct Members {
  std::vector<ValueId> ids;

  bool has(ValueId id) const { return std::ranges::binary_search(ids, id); }
  int64_t index(ValueId id) const { return id == kNone ? -1 : std::ranges::lower_bound(ids, id) - ids.begin(); }
  Integers indices(std::span<const ValueId> values) const {
    Integers result;
    for (const ValueId id : values) result.push_back(index(id));
    return result;
  }
};

class Writer {
 public:
  Writer(const Graph& graph, Dialect dialect)
      : graph_(&graph),
        dialect_(dialect),
        schema_(&schema_of(dialect)),
        model_(unpack(graph.extra)),
        converted_(model_.take<std::string>("identifier") != schema_->identifier),
        untouched_(model_.take<int64_t>("fingerprint") == fingerprint(graph)),
        members_(graph.bodies.size()),
        nodes_(graph.bodies.size()),
        computed_(graph.values.size()) {}

  Record write() {
    collect_members();
    Records subgraphs;
    for (BodyId body = 0; body < std::ssize(graph_->bodies); ++body) subgraphs.push_back(subgraph(body));
    model_.set("subgraphs", std::move(subgraphs));
    write_signatures();
    write_metadata();
    if (converted_) model_.set("version", int64_t{dialect_ == Dialect::TfLite ? 3 : 0});
    model_.set("operator_codes", std::move(codes_));
    model_.set("buffers", std::move(buffers_));
    model_.erase("zip");
    model_.erase("external_buffer_groups");
    return std::move(model_);
  }

 private:
  void collect_members() {
    const auto add = [&](BodyId body, const std::vector<ValueId>& ids, bool computed) {
      for (const ValueId id : ids) {
        if (id == kNone) continue;
        members_[body].ids.push_back(id);
        if (computed) computed_[id] = true;
      }
    };
    for (const Node& node : graph_->nodes) {
      if (node.op.empty()) continue;
      nodes_[node.body].push_back(&node);
      add(node.body, node.inputs, false);
      add(node.body, node.outputs, true);
    }
    // A memory plan counts the unused tensors too.
    const auto is_plan = [](const Record& entry) { return entry.get<std::string>("name") == kMemoryPlan; };
    if (untouched_ && std::ranges::any_of(model_.get<Records>("metadata"), is_plan)) {
      for (ValueId id = 0; id < std::ssize(graph_->values); ++id) add(graph_->values[id].body, {id}, false);
    }
    for (BodyId body = 0; body < std::ssize(graph_->bodies); ++body) {
      add(body, graph_->bodies[body].inputs, true);
      add(body, graph_->bodies[body].outputs, false);
      std::vector<ValueId>& ids = members_[body].ids;
      std::ranges::sort(ids);
      ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    }
  }

  int64_t buffer_index(const Bytes& data) {
    if (data.view.empty()) return 0;
    const auto [found, added] = buffer_indices_.emplace(as_text(data), std::ssize(buffers_));
    if (added) buffers_.emplace_back().set("data", data);
    return found->second;
  }

  /// Replaces the type's name, the data and the side tensors by numbers. The last are appended to `sides`.
  Record numbered(Record tensor, Records& sides, size_t first_side) {
    const auto type = tensor.take<std::string>("type");
    const auto number = schema_->tensor_types().number_of(type);
    if (!number) throw error("{} has no type {}", schema_->title, type);
    tensor.set("type", *number);
    tensor.set("buffer", buffer_index(tensor.take<Bytes>("data")));
    if (!has_side_tensors(tensor.child("quantization").child("details"))) return tensor;

    Record quantization = tensor.take_child("quantization");
    Record details = quantization.take_child("details");
    for (const std::string_view field : kSideTensors) {
      const bool present = details.has(field);
      if (present) sides.push_back(numbered(details.take_child(field), sides, first_side));
      details.set(field, present ? static_cast<int64_t>(first_side + sides.size()) - 1 : -1);
    }
    quantization.set_child("details", std::move(details));
    tensor.set_child("quantization", std::move(quantization));
    return tensor;
  }

  Records tensors(const Members& members) {
    Records result;
    Records sides;
    for (const ValueId id : members.ids) {
      try {
        result.push_back(numbered(to_tensor(graph_->values[id], computed_[id]), sides, members.ids.size()));
        require_encodable(result.back(), "Tensor", *schema_);
      } catch (const Error& cause) {
        throw error("tensor '{}': {}", graph_->values[id].name, cause.what());
      }
    }
    result.insert(result.end(), sides.begin(), sides.end());
    return result;
  }

  int version_of(const Node& node) const {
    const int version = op_version(*graph_, node);
    if (!converted_ || dialect_ != Dialect::TfLite) return version;
    // Circle's tools do not keep versions up to date.
    Node fresh = node;
    fresh.extra.clear();
    return std::max(version, op_version(*graph_, fresh));
  }

  int64_t code_index(const Node& node) {
    const bool custom = node.domain == "custom";
    const auto number = schema_->ops().number_of(custom ? "CUSTOM" : node.op);
    if (!number || (!custom && !node.domain.empty())) throw error("{} has no op {}", schema_->title, node.op);
    const int64_t version = version_of(node);
    const auto [found, added] = code_indices_.emplace(std::tuple(*number, node.op, version), std::ssize(codes_));
    if (added) {
      Record& code = codes_.emplace_back();
      code.set("deprecated_builtin_code", std::min(*number, kWideCode));
      code.set("builtin_code", *number);
      code.set("version", version);
      if (custom) code.set("custom_code", node.op);
    }
    return found->second;
  }

  void write_options(Record& op, const Node& node) const {
    const bool was_read = op.has("op");
    const auto stored_table = op.take<std::string>("options");
    std::string table = node.domain.empty() ? option_table_of(node.op) : "";
    if (table.empty() || (!stored_table.empty() && to_options(node, table).fields.empty())) table = stored_table;
    if (!table.empty()) {
      Record options = to_options(node, table);
      const int64_t layout = options.integer("weights_format");
      if (!schema_->enumerations.at("FullyConnectedOptionsWeightsFormat").name_of(layout)) {
        throw error("{} has no weights format {}", schema_->title, layout);
      }
      const bool second = schema_->enumerations.at("BuiltinOptions2").number_of(table).has_value();
      if (!was_read || !stored_table.empty() || !options.fields.empty()) {
        op.set_child(second ? "builtin_options2" : "builtin_options", std::move(options));
      }
    }
    const auto* custom = node.find<std::string>("custom_options");
    if (custom != nullptr && !custom->empty()) op.set("custom_options", Bytes::of(*custom));
  }

  Record operator_of(const Node& node, const Members& members) {
    Record op = unpack(node.extra);
    if (op.get<std::string>("op") != node.op) op = {};
    op.set("opcode_index", code_index(node));
    write_options(op, node);
    op.erase("op");
    op.erase("version");

    const std::span outputs(node.outputs);
    const size_t intermediates = std::min<size_t>(node.get<int64_t>("intermediates"), outputs.size());
    op.set("inputs", members.indices(node.inputs));
    op.set("outputs", members.indices(outputs.first(outputs.size() - intermediates)));
    if (intermediates > 0) op.set("intermediates", members.indices(outputs.last(intermediates)));
    require_encodable(op, "Operator", *schema_);
    return op;
  }

  Record subgraph(BodyId id) {
    const Body& body = graph_->bodies[id];
    Records operators;
    for (const Node* node : nodes_[id]) {
      try {
        operators.push_back(operator_of(*node, members_[id]));
      } catch (const Error& cause) {
        throw error("node '{}': {}", graph_->label(*node).name, cause.what());
      }
    }
    Record result = unpack(body.extra);
    result.set("operators", std::move(operators));
    result.set("tensors", tensors(members_[id]));
    result.set("inputs", members_[id].indices(body.inputs));
    result.set("outputs", members_[id].indices(body.outputs));
    if (!body.name.empty()) result.set("name", body.name);
    return result;
  }

  /// An entry follows its value while the body has it at that end, and else the value that took its place.
  static Records signature_entries(Records entries, const std::vector<ValueId>& ends, const Members& members) {
    const std::unordered_set<ValueId> present(ends.begin(), ends.end());
    const bool as_many = entries.size() == ends.size();
    Records kept;
    for (Record& entry : entries) {
      auto id = static_cast<ValueId>(entry.integer("tensor_index"));
      const auto position = entry.take<int64_t>("position");
      if (!present.contains(id) && as_many && position >= 0 && position < std::ssize(ends)) id = ends[position];
      if (!members.has(id)) continue;
      entry.set("tensor_index", members.index(id));
      kept.push_back(std::move(entry));
    }
    return kept;
  }

  void write_signatures() {
    auto signatures = model_.take<Records>("signature_defs");
    for (Record& signature : signatures) {
      const int64_t id = signature.integer("subgraph_index");
      const Body& body = graph_->bodies.at(id);
      signature.set("inputs", signature_entries(signature.take<Records>("inputs"), body.inputs, members_[id]));
      signature.set("outputs", signature_entries(signature.take<Records>("outputs"), body.outputs, members_[id]));
    }
    if (!signatures.empty()) model_.set("signature_defs", std::move(signatures));
  }

  /// Whether the file that was read had every op that is written, in that version or a later one.
  bool needs_no_newer_runtime() const {
    const auto key = [](const Record& code) {
      return std::max(code.integer("deprecated_builtin_code"), code.integer("builtin_code"));
    };
    std::map<int64_t, int64_t> had;
    for (const Record& code : model_.get<Records>("operator_codes")) {
      had[key(code)] = std::max(had[key(code)], code.integer("version", 1));
    }
    return std::ranges::all_of(codes_, [&](const Record& code) { return code.integer("version") <= had[key(code)]; });
  }

  void write_metadata() {
    const bool same_runtime = needs_no_newer_runtime();
    Records kept;
    for (Record& entry : model_.take<Records>("metadata")) {
      const std::string name = entry.get<std::string>("name");
      if (name == "min_runtime_version" ? !same_runtime : !untouched_ && kPositionalMetadata.contains(name)) continue;
      entry.set("buffer", buffer_index(entry.take<Bytes>("data")));
      kept.push_back(std::move(entry));
    }
    if (!kept.empty()) model_.set("metadata", std::move(kept));

    Integers unnamed;
    for (const Record& entry : model_.take<Records>("metadata_buffer")) {
      unnamed.push_back(buffer_index(entry.get<Bytes>("data")));
    }
    if (!unnamed.empty()) model_.set("metadata_buffer", std::move(unnamed));
  }

  const Graph* graph_;
  Dialect dialect_;
  const Schema* schema_;
  Record model_;
  bool converted_;  ///< The graph was not read from this dialect.
  bool untouched_;
  std::vector<Members> members_;
  std::vector<std::vector<const Node*>> nodes_;
  std::vector<bool> computed_;
  Records buffers_{Record{}};
  std::unordered_map<std::string_view, int64_t> buffer_indices_;
  Records codes_;
  std::map<std::tuple<int64_t, std::string, int64_t>, int64_t> code_indices_;
};

}  // namespace

Record to_model(const Graph& graph, Dialect dialect) { return Writer(graph, dialect).write(); }

int64_t fingerprint(const Graph& graph) {
  std::string text;
  const auto out = std::back_inserter(text);
  for (const Value& value : graph.values) {
    fmt::format_to(out, "{}{}{};", to_text(value.dtype), to_text(value.shape.value_or(Dims{})), bool{value.data});
  }
  for (const Node& node : graph.nodes) {
    text += node.op;
    for (const ValueId id : node.inputs) fmt::format_to(out, "<{}", id);
    for (const ValueId id : node.outputs) fmt::format_to(out, ">{}", id);
  }
  return static_cast<int64_t>(std::hash<std::string>{}(text));
}

}  // namespace bitwright::tflite_format
