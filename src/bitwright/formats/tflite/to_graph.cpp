#include <algorithm>
#include <unordered_set>

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/appended_zip.h"
#include "bitwright/formats/tflite/model.h"
#include "bitwright/formats/tflite/op_options.h"
#include "bitwright/formats/tflite/op_versions.h"
#include "bitwright/formats/tflite/tensors.h"
#include "bitwright/formats/tflite/traits.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::tflite_format {
namespace {

size_t checked(int64_t index, size_t count, std::string_view noun) {
  if (index < 0 || static_cast<size_t>(index) >= count) {
    throw error("it is damaged: it refers to {} {} of {}", noun, index, count);
  }
  return index;
}

/// Where a subgraph's tensors lie among the graph's values.
struct Span {
  ValueId first = 0;
  size_t count = 0;

  ValueId id(int64_t index) const { return first + static_cast<ValueId>(checked(index, count, "tensor")); }
  std::vector<ValueId> ids(const Integers& indices, bool optional) const {
    std::vector<ValueId> result;
    for (const int64_t index : indices) result.push_back(optional && index == -1 ? kNone : id(index));
    return result;
  }
};

/// Throws if subgraphs call each other in a circle, or too deeply.
void require_no_recursion(const Graph& graph) {
  std::vector<std::pair<BodyId, BodyId>> calls;
  for (const Node& node : graph.nodes) {
    for (const BodyId callee : node.bodies()) {
      calls.emplace_back(node.body, checked(callee, graph.bodies.size(), "subgraph"));
    }
  }
  std::vector<int> depth(graph.bodies.size());
  for (bool deeper = true; deeper;) {
    deeper = false;
    const std::vector<int> before = depth;
    for (const auto& [caller, callee] : calls) {
      if (depth[callee] > before[caller]) continue;
      depth[callee] = before[caller] + 1;
      deeper = true;
      if (depth[callee] > kMaxNesting) {
        throw error("its subgraphs call each other in a circle, or deeper than the limit of {}", kMaxNesting);
      }
    }
  }
}

/// Later stages take it for granted that a layer, a clamp, a move or a DEQUANTIZE has a result.
void require_outputs(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (!node.outputs.empty() && node.outputs[0] != kNone) continue;
    if (node.is("DEQUANTIZE") || traits(graph, node).kind != OpKind::Other) {
      throw error("it is damaged: one of its {} nodes has no output", node.op);
    }
  }
}

class Reader {
 public:
  Reader(const Bytes& file, const Schema& schema)
      : file_(&file), schema_(&schema), copy_budget_(4 * file.view.size()) {}

  Graph read(Record model) {
    if (!model.take<Records>("external_buffers").empty()) {
      throw error("it keeps weights in other files, which bitwright does not read; export it as one file");
    }
    for (const Record& buffer : model.take<Records>("buffers")) {
      buffers_.push_back(buffer.integer("offset") > 1 ? outside(buffer.integer("offset"), buffer.integer("size"))
                                                      : buffer.get<Bytes>("data"));
    }
    codes_ = model.get<Records>("operator_codes");
    auto subgraphs = model.take<Records>("subgraphs");
    if (subgraphs.empty()) throw error("it has no subgraph");
    graph_.bodies.clear();
    for (Record& subgraph : subgraphs) read_subgraph(std::move(subgraph));
    name_values();
    require_no_recursion(graph_);
    require_outputs(graph_);
    graph_ = sorted(std::move(graph_));

    read_signatures(model);
    read_metadata(model);
    model.set("identifier", schema_->identifier);
    model.set("zip", appended_zip(as_text(*file_)));
    model.set("fingerprint", fingerprint(graph_));
    graph_.extra = pack(model);
    return std::move(graph_);
  }

 private:
  Bytes outside(uint64_t offset, uint64_t size) const {
    if (offset > file_->view.size() || size > file_->view.size() - offset) {
      throw error("it is cut short: {} bytes at offset {} lie outside it", size, offset);
    }
    return file_->slice(offset, size);
  }

  /// Buffer 0 stands for no data, even in a file without buffers.
  Bytes buffer(int64_t index) const {
    return index == 0 ? Bytes{} : buffers_[checked(index, buffers_.size(), "buffer")];
  }

  /// Accounts for bytes that are about to be copied, as many references may lead to the same ones.
  Bytes to_copy(Bytes bytes) {
    if (bytes.view.size() > copy_budget_) throw error("it is damaged: it uses the same bytes over and over");
    copy_budget_ -= bytes.view.size();
    return bytes;
  }

  void resolve_type_and_data(Record& tensor) const {
    const auto type = tensor.take<int64_t>("type");
    const auto name = schema_->tensor_types().name_of(type);
    if (!name) throw error("its type, number {}, is unknown to this bitwright", type);
    tensor.set("type", *name);
    tensor.set("data", buffer(tensor.take<int64_t>("buffer")));
  }

  void resolve_side_tensors(Record& tensor, const Records& tensors) {
    if (!has_side_tensors(tensor.child("quantization").child("details"))) return;
    Record quantization = tensor.take_child("quantization");
    Record details = quantization.take_child("details");
    for (const std::string_view field : kSideTensors) {
      const auto index = details.take<int64_t>(field);
      if (index < 0) continue;
      const Record& source = tensors[checked(index, tensors.size(), "tensor")];
      Record side;
      for (const char* kept : {"name", "type", "shape", "buffer"}) {
        if (source.has(kept)) side.set(kept, source.fields.at(kept));
      }
      resolve_type_and_data(side);
      to_copy(side.get<Bytes>("data"));
      details.set_child(field, std::move(side));
    }
    quantization.set_child("details", std::move(details));
    tensor.set_child("quantization", std::move(quantization));
  }

  void read_tensor(Record tensor, const Records& tensors, bool computed) {
    const std::string name = tensor.get<std::string>("name");
    const int64_t buffer_index = tensor.integer("buffer");
    try {
      resolve_type_and_data(tensor);
      resolve_side_tensors(tensor, tensors);
      graph_.values.push_back(to_value(std::move(tensor), computed));
    } catch (const Error& cause) {
      throw error("tensor '{}': {}", name, cause.what());
    }
    Value& value = graph_.values.back();
    value.body = static_cast<BodyId>(graph_.bodies.size());
    // If the bytes had to be aligned, the next tensor with this buffer shares the copy.
    if (value.data && buffer_index != 0 && value.data.bytes().owner != buffers_[buffer_index].owner) {
      buffers_[buffer_index] = to_copy(value.data.bytes());
    }
  }

  std::string builtin_name(const Record& code) const {
    const int64_t narrow = code.integer("deprecated_builtin_code");
    const int64_t wide = code.integer("builtin_code");
    const int64_t number = narrow < 0 ? narrow : narrow == kWideCode || wide < 0 ? wide : std::max(narrow, wide);
    const auto name = schema_->ops().name_of(number);
    if (!name) throw error("it has an op, number {}, that is unknown to this bitwright", number);
    return *name;
  }

  void read_options(Node& node, Record& op) {
    for (const char* field : {"builtin_options", "builtin_options2"}) {
      if (!op.has(field)) continue;
      const Record options = op.take_child(field);
      node.attributes = to_attributes(options, *schema_);
      op.set("options", options.table);
    }
    const auto offset = op.take<int64_t>("large_custom_options_offset");
    const auto size = op.take<int64_t>("large_custom_options_size");
    if (offset > 1) op.set("custom_options", to_copy(outside(offset, size)));
    if (op.has("custom_options") || !node.domain.empty()) {
      node.set("custom_options", std::string(as_text(op.take<Bytes>("custom_options"))));
    }
  }

  void read_operator(Record op, const Span& span) {
    const Record& code = codes_[checked(op.take<int64_t>("opcode_index"), codes_.size(), "operator code")];
    Node node{.op = builtin_name(code),
              .inputs = span.ids(op.take<Integers>("inputs"), true),
              .outputs = span.ids(op.take<Integers>("outputs"), true),
              .body = static_cast<BodyId>(graph_.bodies.size())};
    if (node.op == "CUSTOM") {
      node.domain = "custom";
      node.op = code.get<std::string>("custom_code");
      if (node.op.empty() || node.op.size() > 1024) throw error("it is damaged: a custom op has no usable name");
    }
    read_options(node, op);
    const std::vector<ValueId> intermediates = span.ids(op.take<Integers>("intermediates"), true);
    node.outputs.insert(node.outputs.end(), intermediates.begin(), intermediates.end());
    if (!intermediates.empty()) node.set("intermediates", std::ssize(intermediates));
    node.extra = pack(op);
    record_version(graph_, node, static_cast<int>(code.integer("version", 1)));
    graph_.nodes.push_back(std::move(node));
  }

  /// Which tensors the caller or an operator supplies. Throws for one with two sources.
  std::vector<bool> computed_tensors(const Record& subgraph) const {
    const auto& tensors = subgraph.get<Records>("tensors");
    std::vector<bool> computed(tensors.size());
    for (const int64_t index : subgraph.get<Integers>("inputs"))
      computed[checked(index, tensors.size(), "tensor")] = true;
    for (const Record& op : subgraph.get<Records>("operators")) {
      for (const char* field : {"outputs", "intermediates"}) {
        for (const int64_t index : op.get<Integers>(field)) {
          if (index == -1) continue;
          const Record& tensor = tensors[checked(index, tensors.size(), "tensor")];
          if (computed[index] || !buffer(tensor.integer("buffer")).view.empty()) {
            throw error("it is damaged: tensor '{}' has two sources", tensor.get<std::string>("name"));
          }
          computed[index] = true;
        }
      }
    }
    return computed;
  }

  void read_subgraph(Record subgraph) {
    const std::vector<bool> computed = computed_tensors(subgraph);
    const auto tensors = subgraph.take<Records>("tensors");
    const Span span{static_cast<ValueId>(graph_.values.size()), tensors.size()};
    for (size_t index = 0; index < tensors.size(); ++index) read_tensor(tensors[index], tensors, computed[index]);
    for (Record& op : subgraph.take<Records>("operators")) read_operator(std::move(op), span);
    graph_.bodies.push_back({.name = subgraph.take<std::string>("name"),
                             .inputs = span.ids(subgraph.take<Integers>("inputs"), false),
                             .outputs = span.ids(subgraph.take<Integers>("outputs"), false),
                             .extra = pack(subgraph)});
    spans_.push_back(span);
  }

  /// The first value with a name keeps it.
  void name_values() {
    Builder builder(graph_);
    std::unordered_set<std::string> seen;
    for (Value& value : graph_.values) {
      if (!value.name.empty() && seen.insert(value.name).second) continue;
      value.stored_name = value.name;
      value.name = builder.free_name(value.name);
    }
  }

  /// Each value's place among its body's inputs or outputs, or -1.
  Integers positions_in(std::vector<ValueId> Body::* ends) const {
    Integers positions(graph_.values.size(), -1);
    for (const Body& body : graph_.bodies) {
      for (int64_t index = 0; index < std::ssize(body.*ends); ++index) positions[(body.*ends)[index]] = index;
    }
    return positions;
  }

  void read_signatures(Record& model) {
    const Integers input_positions = positions_in(&Body::inputs);
    const Integers output_positions = positions_in(&Body::outputs);
    auto signatures = model.take<Records>("signature_defs");
    for (Record& signature : signatures) {
      const size_t index = checked(signature.integer("subgraph_index"), spans_.size(), "subgraph");
      graph_.bodies[index].entry = true;
      for (const std::string_view field : {"inputs", "outputs"}) {
        const auto& positions = field == "inputs" ? input_positions : output_positions;
        auto entries = signature.take<Records>(field);
        for (Record& entry : entries) {
          const ValueId id = spans_[index].id(entry.integer("tensor_index"));
          entry.set("tensor_index", int64_t{id});
          entry.set("position", positions[id]);
        }
        signature.set(field, std::move(entries));
      }
    }
    model.set("signature_defs", std::move(signatures));
  }

  void read_metadata(Record& model) {
    auto entries = model.take<Records>("metadata");
    for (Record& entry : entries) entry.set("data", to_copy(buffer(entry.take<int64_t>("buffer"))));
    model.set("metadata", std::move(entries));

    Records unnamed;
    for (const int64_t index : model.take<Integers>("metadata_buffer")) {
      unnamed.emplace_back().set("data", to_copy(buffer(index)));
    }
    model.set("metadata_buffer", std::move(unnamed));
  }

  const Bytes* file_;
  const Schema* schema_;
  size_t copy_budget_;
  std::vector<Bytes> buffers_;
  Records codes_;
  std::vector<Span> spans_;
  Graph graph_;
};

}  // namespace

Graph to_graph(Record model, const Bytes& file, const Schema& schema) {
  return Reader(file, schema).read(std::move(model));
}

}  // namespace bitwright::tflite_format
