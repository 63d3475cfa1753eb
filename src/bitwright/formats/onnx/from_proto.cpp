#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/proto.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

using Kind = onnx::AttributeProto;

template <class T, class Field>
std::vector<T> take_list(Field& field) {
  std::vector<T> list(field.begin(), field.end());
  field.Clear();
  return list;
}

/// Serialised messages merge when they are joined.
void add_extra(Value& value, const onnx::GraphProto& extra) { value.extra += extra.SerializeAsString(); }

class GraphReader {
 public:
  GraphReader(Graph& graph, TensorReader& tensors) : graph_(graph), tensors_(tensors), names_(graph) {}

  void read_body(onnx::GraphProto& proto, BodyId body) {
    if (std::ssize(scopes_) > kMaxNesting) throw error("its subgraphs nest deeper than the limit of {}", kMaxNesting);
    scopes_.push_back({body});
    for (auto& tensor : *proto.mutable_initializer()) read_initializer(tensor);
    for (auto& tensor : *proto.mutable_sparse_initializer()) read_sparse_initializer(tensor);
    read_inputs(proto);
    // All are defined before any is read, because the nodes may be out of order.
    for (const auto& node : proto.node()) {
      for (const std::string& name : node.output()) {
        if (!name.empty()) define(name);
      }
    }
    for (const auto& info : proto.value_info()) read_value_info(info);
    read_outputs(proto);
    for (auto& node : *proto.mutable_node()) read_node(node);
    scopes_.pop_back();

    graph_.bodies[body].name = proto.name();
    proto.clear_name();
    proto.clear_node();
    proto.clear_initializer();
    proto.clear_sparse_initializer();
    proto.clear_input();
    proto.clear_output();
    proto.clear_value_info();
    graph_.bodies[body].extra = proto.SerializeAsString();
  }

 private:
  struct Scope {
    BodyId body;
    std::unordered_map<std::string, ValueId> values;
  };

  BodyId body() const { return scopes_.back().body; }

  ValueId define(const std::string& name) {
    const auto id = static_cast<ValueId>(graph_.values.size());
    if (name.empty()) throw error("an input or initializer has no name; export the model again");
    if (!scopes_.back().values.emplace(name, id).second) {
      throw error("the value '{}' is defined twice; export the model again", name);
    }
    Value value{.name = names_.free_name(name), .body = body()};
    if (value.name != name) value.stored_name = name;
    graph_.values.push_back(std::move(value));
    return id;
  }

  ValueId find(const std::string& name) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) return found->second;
    }
    return kNone;
  }

  ValueId find_local(const std::string& name) const {
    const ValueId id = find(name);
    return id != kNone && graph_.values[id].body == body() ? id : kNone;
  }

  void read_initializer(onnx::TensorProto& proto) {
    Value& value = graph_.values[define(proto.name())];
    if (Tensor data = tensors_.take(proto)) {
      value.set_data(std::move(data));
    } else {
      value.shape = to_dims(Shape(proto.dims().begin(), proto.dims().end()));
    }
    proto.clear_name();
    if (proto.ByteSizeLong() == 0) return;
    onnx::GraphProto extra;
    *extra.add_initializer() = std::move(proto);
    add_extra(value, extra);
  }

  void read_sparse_initializer(onnx::SparseTensorProto& proto) {
    Value& value = graph_.values[define(proto.values().name())];
    tensors_.embed(proto);
    onnx::GraphProto extra;
    *extra.add_sparse_initializer() = std::move(proto);
    add_extra(value, extra);
  }

  void read_inputs(const onnx::GraphProto& proto) {
    const auto first_input = static_cast<ValueId>(graph_.values.size());
    for (const auto& info : proto.input()) {
      ValueId id = find_local(info.name());
      const bool has_initializer = id != kNone && id < first_input;
      if (!has_initializer) id = define(info.name());
      declare(id, info);
      // A constant that only passes through has no data, so in the list it would be taken for something to feed.
      const bool hidden = has_initializer && !graph_.values[id].data && body() == kMainBody;
      if (!hidden) graph_.bodies[body()].inputs.push_back(id);
    }
  }

  void read_outputs(const onnx::GraphProto& proto) {
    for (const auto& info : proto.output()) {
      const ValueId id = find(info.name());
      if (id == kNone) throw error("nothing produces the output '{}'; export the model again", info.name());
      if (graph_.values[id].body == body()) declare(id, info);
      graph_.bodies[body()].outputs.push_back(id);
    }
  }

  void declare(ValueId id, const onnx::ValueInfoProto& info) {
    Value& value = graph_.values[id];
    if (message_of<onnx::GraphProto>(value.extra).input_size() > 0) return;
    read_type(info.type(), value);
    onnx::GraphProto extra;
    *extra.add_input() = info;
    add_extra(value, extra);
  }

  void read_value_info(const onnx::ValueInfoProto& info) {
    const ValueId id = find_local(info.name());
    if (id == kNone) return;
    Value& value = graph_.values[id];
    const auto known = message_of<onnx::GraphProto>(value.extra);
    if (known.value_info_size() > 0) return;
    if (known.input_size() == 0 || !known.input(0).has_type()) read_type(info.type(), value);
    onnx::GraphProto extra;
    *extra.add_value_info() = info;
    add_extra(value, extra);
  }

  void read_node(onnx::NodeProto& proto) {
    Node node{.op = proto.op_type(), .name = proto.name(), .domain = domain_of(proto.domain()), .body = body()};
    for (const std::string& name : proto.output()) node.outputs.push_back(name.empty() ? kNone : find(name));
    if (node.op.empty()) throw error("node '{}' has no op type; export the model again", graph_.label(node).name);
    for (const std::string& name : proto.input()) {
      node.inputs.push_back(name.empty() ? kNone : find(name));
      if (!name.empty() && node.inputs.back() == kNone) {
        throw error("node '{}' reads '{}', which nothing defines; export the model again", graph_.label(node).name,
                    name);
      }
    }
    read_attributes(proto, node);
    proto.clear_op_type();
    proto.clear_name();
    proto.clear_domain();
    proto.clear_input();
    proto.clear_output();
    node.extra = proto.SerializeAsString();
    graph_.nodes.push_back(std::move(node));
  }

  void read_attributes(onnx::NodeProto& proto, Node& node) {
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> attributes;
    attributes.Swap(proto.mutable_attribute());
    for (auto& attribute : attributes) {
      const std::string name = attribute.name();
      node.attributes.emplace_back(name, take_attribute(attribute));
      attribute.clear_name();
      if (attribute.type() != Kind::GRAPHS) attribute.clear_type();  // A list of one graph must stay a list.
      if (attribute.ByteSizeLong() == 0) continue;
      attribute.set_name(name);
      *proto.add_attribute() = std::move(attribute);
    }
  }

  /// Leaves in `proto` what the result does not hold.
  Attribute take_attribute(onnx::AttributeProto& proto) {
    Attribute result;
    switch (proto.has_ref_attr_name() ? Kind::UNDEFINED : proto.type()) {
      case Kind::INT:
        result = int64_t{proto.i()};
        proto.clear_i();
        return result;
      case Kind::FLOAT:
        result = proto.f();
        proto.clear_f();
        return result;
      case Kind::STRING:
        result = proto.s();
        proto.clear_s();
        return result;
      case Kind::INTS:
        return take_list<int64_t>(*proto.mutable_ints());
      case Kind::FLOATS:
        return take_list<float>(*proto.mutable_floats());
      case Kind::STRINGS:
        return take_list<std::string>(*proto.mutable_strings());
      case Kind::GRAPH:
      case Kind::GRAPHS:
        return take_bodies(proto);
      case Kind::TENSOR:
        if (Tensor tensor = tensors_.take(*proto.mutable_t())) {
          if (proto.t().ByteSizeLong() == 0) proto.clear_t();
          return tensor;
        }
        break;
      default:
        break;
    }
    tensors_.embed(proto);
    result = Opaque{proto.SerializeAsString()};
    proto.Clear();
    return result;
  }

  Bodies take_bodies(onnx::AttributeProto& proto) {
    Bodies bodies;
    const auto add = [&](onnx::GraphProto& nested) {
      bodies.ids.push_back(static_cast<BodyId>(graph_.bodies.size()));
      graph_.bodies.emplace_back();
      read_body(nested, bodies.ids.back());
    };
    if (proto.type() == Kind::GRAPH) add(*proto.mutable_g());
    for (auto& nested : *proto.mutable_graphs()) add(nested);
    proto.clear_g();
    proto.clear_graphs();
    return bodies;
  }

  Graph& graph_;
  TensorReader& tensors_;
  Builder names_;
  std::vector<Scope> scopes_;
};

void read_opsets(const onnx::ModelProto& model, Graph& graph) {
  for (const auto& opset : model.opset_import()) {
    int64_t& version = graph.opsets[domain_of(opset.domain())];
    version = std::max<int64_t>(version, opset.version());
  }
  if (!graph.opsets.empty()) return;
  if (model.ir_version() >= 3 || model.ir_version() == 0) {
    throw error("it names no opset, so it may be cut short; download or export it again");
  }
  graph.opsets[""] = 1;
}

}  // namespace

void read_type(const onnx::TypeProto& type, Value& value) {
  if (value.data || !type.has_tensor_type()) return;
  const auto& tensor = type.tensor_type();
  if (tensor.elem_type() != 0) value.dtype = dtype_of_onnx(tensor.elem_type());
  if (!tensor.has_shape()) return;
  value.shape.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    value.shape->push_back({dim.has_dim_value() ? std::max<int64_t>(dim.dim_value(), -1) : -1, dim.dim_param()});
  }
}

Graph from_proto(onnx::ModelProto& model, TensorReader& tensors) {
  Graph graph;
  read_opsets(model, graph);
  GraphReader(graph, tensors).read_body(*model.mutable_graph(), kMainBody);
  model.clear_graph();
  for (auto& function : *model.mutable_functions()) tensors.embed(function);
  for (auto& training : *model.mutable_training_info()) {
    if (training.has_initialization()) tensors.embed(*training.mutable_initialization());
    if (training.has_algorithm()) tensors.embed(*training.mutable_algorithm());
  }
  graph.extra = model.SerializeAsString();
  return graph;
}

}  // namespace bitwright::onnx_format
