#include <unordered_set>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/proto.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/ir/uses.h"

namespace bitwright::onnx_format {
namespace {

using Kind = onnx::AttributeProto;

constexpr size_t kLargeBytes = 1024;

bool is_large(const Tensor& tensor) {
  // Shape inference cannot read external data, and a Split's sizes can pass a kilobyte.
  const bool may_be_sizes = tensor.dtype() == DType::Int64 && tensor.rank() == 1 && tensor.size() <= 4096;
  return tensor.bytes().view.size() >= kLargeBytes && !may_be_sizes;
}

/// Keeps the denotations in `proto` if the rank is the same, and in a file also the -1 that some exporters write.
void write_shape(const Dims& dims, Purpose purpose, onnx::TensorShapeProto& proto) {
  if (proto.dim_size() != std::ssize(dims)) {
    proto.clear_dim();
    for (size_t i = 0; i < dims.size(); ++i) proto.add_dim();
  }
  for (int i = 0; i < proto.dim_size(); ++i) {
    auto& dim = *proto.mutable_dim(i);
    if (dims[i].size >= 0) {
      dim.set_dim_value(dims[i].size);
    } else if (!dims[i].name.empty()) {
      dim.set_dim_param(dims[i].name);
    } else if (dim.dim_value() >= 0 || purpose == Purpose::Inference) {
      dim.clear_value();
    }
  }
}

/// Brings the type that the file declared in step with the value.
void write_type(const Value& value, Purpose purpose, onnx::ValueInfoProto& info) {
  const DType dtype = value.data ? value.data.dtype() : value.dtype;
  if (dtype == DType::Unknown) {
    if (!info.type().has_tensor_type()) return;
    if (dtype_of_onnx(info.type().tensor_type().elem_type()) != DType::Unknown) return info.clear_type();
  }
  auto& tensor = *info.mutable_type()->mutable_tensor_type();
  if (dtype != DType::Unknown) tensor.set_elem_type(onnx_type(dtype));
  const std::optional<Dims> shape = value.data ? to_dims(value.data.shape()) : value.shape;
  if (shape) {
    write_shape(*shape, purpose, *tensor.mutable_shape());
  } else {
    tensor.clear_shape();
  }
}

class GraphWriter {
 public:
  GraphWriter(const Graph& graph, Purpose purpose, std::vector<Skeleton::Large>& large)
      : graph_(graph),
        purpose_(purpose),
        large_(large),
        uses_(graph),
        members_(graph.bodies.size()),
        names_(graph.values.size()) {
    for (const Node& node : graph.nodes) members_[node.body].nodes.push_back(&node);
    listed_.resize(graph.values.size());
    for (const Body& body : graph.bodies) {
      for (const ValueId id : body.inputs) listed_[id] = true;
    }
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      const Value& value = graph.values[id];
      if (uses_.producer(id) != kNone) {
        members_[graph.nodes[uses_.producer(id)].body].values.push_back(id);
      } else if (value.data || listed_[id] || uses_.used(id)) {
        members_[value.body].values.push_back(id);
      }
    }
  }

  bool has_unlisted_initializers() const { return has_unlisted_initializers_; }

  void write_body(BodyId id, onnx::GraphProto& proto) {
    const Body& body = graph_.bodies[id];
    proto = message_of<onnx::GraphProto>(body.extra);
    proto.set_name(!body.name.empty() ? body.name : id == kMainBody ? "main" : fmt::format("body_{}", id));
    const size_t outer_names = name_stack_.size();
    for (const ValueId value : members_[id].values) names_[value] = claim_name(graph_.values[value]);

    for (const ValueId input : body.inputs) *proto.add_input() = declaration(input);
    for (const ValueId value : members_[id].values) write_value(value, proto);
    for (const Node* node : members_[id].nodes) write_node(*node, *proto.add_node());
    for (const ValueId output : body.outputs) write_output(output, id, proto);

    for (; name_stack_.size() > outer_names; name_stack_.pop_back()) visible_.erase(name_stack_.back());
  }

 private:
  struct Members {
    std::vector<const Node*> nodes;
    std::vector<ValueId> values;
  };

  /// The file's own name, unless that would hide a value of this body or of one around it.
  std::string claim_name(const Value& value) {
    const bool restore = purpose_ == Purpose::File && value.stored_name && value.body != kMainBody;
    std::string name = restore ? *value.stored_name : value.name;
    for (int number = 0; name.empty() || !visible_.insert(name).second; ++number) {
      name = number == 0 ? value.name : fmt::format("{}_{}", value.name, number);
    }
    name_stack_.push_back(name);
    return name;
  }

  const std::string& name_of(ValueId id) const {
    static const std::string kOmitted;
    return id == kNone ? kOmitted : names_[id].empty() ? graph_.values[id].name : names_[id];
  }

  onnx::ValueInfoProto described(ValueId id, onnx::ValueInfoProto info) const {
    info.set_name(name_of(id));
    write_type(graph_.values[id], purpose_, info);
    return info;
  }

  onnx::ValueInfoProto declaration(ValueId id) const {
    const auto extra = message_of<onnx::GraphProto>(graph_.values[id].extra);
    if (extra.input_size() > 0) return described(id, extra.input(0));
    return described(id, extra.value_info_size() > 0 ? extra.value_info(0) : onnx::ValueInfoProto{});
  }

  void write_output(ValueId id, BodyId body, onnx::GraphProto& proto) {
    auto& output = *proto.add_output() = declaration(id);
    const NodeId producer = uses_.producer(id);
    if ((producer != kNone ? graph_.nodes[producer].body : graph_.values[id].body) == body) return;
    // A body may not return an outer value directly.
    output.set_name(claim_name({.name = fmt::format("{}_in_body_{}", name_of(id), body)}));
    auto& copy = *proto.add_node();
    copy.set_op_type("Identity");
    copy.add_input(name_of(id));
    copy.add_output(output.name());
  }

  void write_value(ValueId id, onnx::GraphProto& proto) {
    auto extra = message_of<onnx::GraphProto>(graph_.values[id].extra);
    const bool produced = uses_.producer(id) != kNone;
    if (!produced) write_initializer(id, extra, proto);
    onnx::ValueInfoProto info;
    if (purpose_ == Purpose::Inference) {
      if (produced && !uses_.returned(id)) info = declaration(id);
    } else if (extra.value_info_size() > 0) {
      info = described(id, extra.value_info(0));
    }
    if (info.has_type()) *proto.add_value_info() = std::move(info);
  }

  void write_initializer(ValueId id, onnx::GraphProto& extra, onnx::GraphProto& proto) {
    const Tensor& data = graph_.values[id].data;
    const bool passes_through = extra.initializer_size() > 0 && extra.initializer(0).has_data_type();
    if (data) {
      auto& tensor = *proto.add_initializer();
      if (extra.initializer_size() > 0 && !passes_through) tensor = extra.initializer(0);
      tensor.set_name(name_of(id));
      write_tensor(data, true, tensor);
    } else if (passes_through) {
      auto& tensor = *proto.add_initializer() = std::move(*extra.mutable_initializer(0));
      tensor.set_name(name_of(id));
      if (tensor.raw_data().size() >= kLargeBytes) {
        large_.push_back({&tensor, Bytes::of(std::move(*tensor.mutable_raw_data()))});
        tensor.clear_raw_data();
      }
    } else if (extra.sparse_initializer_size() > 0) {
      auto& tensor = *proto.add_sparse_initializer() = std::move(*extra.mutable_sparse_initializer(0));
      tensor.mutable_values()->set_name(name_of(id));
    } else {
      return;
    }
    if (listed_[id]) return;
    const bool hidden_input = !data && extra.input_size() > 0 && !uses_.returned(id);
    if (hidden_input) {
      *proto.add_input() = declaration(id);
    } else {
      has_unlisted_initializers_ = true;
    }
  }

  void write_tensor(const Tensor& tensor, bool may_lie_apart, onnx::TensorProto& proto) {
    proto.set_data_type(onnx_type(tensor.dtype()));
    proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
    if (may_lie_apart && is_large(tensor)) {
      large_.push_back({&proto, tensor.bytes()});
    } else {
      proto.set_raw_data(std::string(as_text(tensor.bytes())));
    }
  }

  void write_node(const Node& node, onnx::NodeProto& proto) {
    proto = message_of<onnx::NodeProto>(node.extra);
    proto.set_op_type(node.op);
    if (!node.name.empty()) proto.set_name(node.name);
    if (!node.domain.empty()) proto.set_domain(node.domain);
    for (const ValueId id : node.inputs) proto.add_input(name_of(id));
    for (const ValueId id : node.outputs) proto.add_output(name_of(id));

    std::unordered_map<std::string, onnx::AttributeProto> leftovers;
    for (const auto& attribute : proto.attribute()) leftovers[attribute.name()] = attribute;
    proto.clear_attribute();
    for (const auto& [name, attribute] : node.attributes) {
      auto& written = *proto.add_attribute();
      if (const auto found = leftovers.find(name); found != leftovers.end()) written = found->second;
      write_attribute(attribute, node.is("Constant"), written);
      written.set_name(name);
    }
  }

  void write_attribute(const Attribute& attribute, bool of_constant, onnx::AttributeProto& proto) {
    if (!std::holds_alternative<Tensor>(attribute)) proto.clear_t();
    if (const auto* integer = std::get_if<int64_t>(&attribute)) {
      proto.set_type(Kind::INT);
      proto.set_i(*integer);
    } else if (const auto* real = std::get_if<float>(&attribute)) {
      proto.set_type(Kind::FLOAT);
      proto.set_f(*real);
    } else if (const auto* text = std::get_if<std::string>(&attribute)) {
      proto.set_type(Kind::STRING);
      proto.set_s(*text);
    } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&attribute)) {
      proto.set_type(Kind::INTS);
      proto.mutable_ints()->Assign(integers->begin(), integers->end());
    } else if (const auto* reals = std::get_if<std::vector<float>>(&attribute)) {
      proto.set_type(Kind::FLOATS);
      proto.mutable_floats()->Assign(reals->begin(), reals->end());
    } else if (const auto* texts = std::get_if<std::vector<std::string>>(&attribute)) {
      proto.set_type(Kind::STRINGS);
      proto.mutable_strings()->Assign(texts->begin(), texts->end());
    } else if (const auto* tensor = std::get_if<Tensor>(&attribute)) {
      proto.set_type(Kind::TENSOR);
      write_tensor(*tensor, of_constant, *proto.mutable_t());
    } else if (const auto* bodies = std::get_if<Bodies>(&attribute)) {
      const bool list = bodies->ids.size() != 1 || proto.type() == Kind::GRAPHS;
      proto.set_type(list ? Kind::GRAPHS : Kind::GRAPH);
      for (const BodyId id : bodies->ids) write_body(id, list ? *proto.add_graphs() : *proto.mutable_g());
    } else {
      proto = message_of<onnx::AttributeProto>(std::get<Opaque>(attribute).bytes);
    }
  }

  const Graph& graph_;
  Purpose purpose_;
  std::vector<Skeleton::Large>& large_;
  Uses uses_;
  std::vector<Members> members_;    ///< By body.
  std::vector<std::string> names_;  ///< By value.
  std::vector<bool> listed_;        ///< Whether a value is among a body's inputs.
  std::unordered_set<std::string> visible_;
  std::vector<std::string> name_stack_;  ///< The visible names, outermost first.
  bool has_unlisted_initializers_ = false;
};

}  // namespace

Skeleton to_proto(const Graph& graph, Purpose purpose) {
  Skeleton skeleton;
  auto main = std::make_unique<onnx::GraphProto>();
  GraphWriter writer(graph, purpose, skeleton.large);
  writer.write_body(kMainBody, *main);
  *skeleton.model = header_of(graph, writer.has_unlisted_initializers());
  skeleton.model->set_allocated_graph(main.release());
  return skeleton;
}

}  // namespace bitwright::onnx_format
