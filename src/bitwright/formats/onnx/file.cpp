#include "bitwright/formats/onnx/file.h"

#include <unistd.h>

#include <climits>
#include <deque>

#include "bitwright/base/folder_lock.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/proto.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

constexpr uint64_t kProtobufLimit = INT_MAX;
constexpr uint64_t kOneFile = UINT64_MAX;

StoredModel load(const Bytes& bytes, const std::string& name, const std::optional<Path>& folder) try {
  Decoded decoded = decode(bytes, folder.has_value());
  TensorReader tensors(std::move(decoded.raw_data), folder);
  StoredModel model{.graph = sorted(from_proto(decoded.model, tensors)), .size = bytes.view.size()};
  if (folder) model.files.emplace_back(name);
  for (const auto& [path, data] : tensors.files()) {
    model.files.push_back(path);
    model.size += data.view.size();
  }
  return model;
} catch (const Error& failure) {
  throw error("{}: {}", name, failure.what());
}

/// What comes before a string or a message of `size` bytes.
std::string field_header(int number, uint64_t size) {
  std::string header(1, static_cast<char>(number << 3 | 2));
  for (; size >= 0x80; size >>= 7) header += static_cast<char>(size | 0x80);
  return header + static_cast<char>(size);
}

/// Writes the main graph's large initializers straight from their buffers.
void write_model(Skeleton skeleton, const Path& path, AtomicFile& file) {
  const std::unique_ptr<onnx::GraphProto> graph(skeleton.model->release_graph());
  std::unordered_map<const onnx::TensorProto*, Bytes> streamed;
  for (const auto& tensor : graph->initializer()) streamed[&tensor] = {};
  for (const auto& [proto, bytes] : skeleton.large) {
    if (streamed.contains(proto)) {
      streamed[proto] = bytes;
    } else {
      proto->set_raw_data(std::string(as_text(bytes)));
    }
  }

  std::vector<std::pair<std::string, Bytes>> initializers;
  uint64_t graph_size = 0;
  for (const auto& tensor : graph->initializer()) {
    const Bytes& tail = streamed[&tensor];
    std::string head = tensor.SerializeAsString();
    if (!tail.view.empty()) head += field_header(onnx::TensorProto::kRawDataFieldNumber, tail.view.size());
    head.insert(0, field_header(onnx::GraphProto::kInitializerFieldNumber, head.size() + tail.view.size()));
    graph_size += head.size() + tail.view.size();
    initializers.emplace_back(std::move(head), tail);
  }
  graph->clear_initializer();
  graph_size += graph->ByteSizeLong();
  const std::string graph_header = field_header(onnx::ModelProto::kGraphFieldNumber, graph_size);
  if (skeleton.model->ByteSizeLong() + graph_header.size() + graph_size > kProtobufLimit) {
    throw error("{}: even without its weights the model passes ONNX's limit of 2 GB; split it", path.string());
  }

  // The opsets go last, so that a file cut between two fields cannot pass for a whole model.
  onnx::ModelProto last;
  last.mutable_opset_import()->Swap(skeleton.model->mutable_opset_import());
  file.write(skeleton.model->SerializeAsString());
  file.write(graph_header);
  file.write(graph->SerializeAsString());
  for (const auto& [head, tail] : initializers) {
    file.write(head);
    file.write(tail.view);
  }
  file.write(last.SerializeAsString());
}

void add_entry(onnx::TensorProto& proto, const std::string& key, const std::string& value) {
  auto& entry = *proto.add_external_data();
  entry.set_key(key);
  entry.set_value(value);
}

/// Moves the large tensors to `files`, which lie beside `path` and are named after `location`.
void write_external_data(Skeleton& skeleton, const Path& path, const std::string& location, uint64_t shard_size,
                         std::deque<AtomicFile>& files) {
  constexpr size_t kPage = 4096;
  constexpr size_t kCacheLine = 64;
  std::map<std::pair<const std::byte*, size_t>, std::pair<size_t, size_t>> places;  // The file and the offset.
  for (const auto& [proto, bytes] : skeleton.large) {
    const size_t size = bytes.view.size();
    const auto [place, is_new] = places.try_emplace({bytes.view.data(), size});
    if (is_new) {
      const size_t alignment = size >= 16 * kPage ? kPage : kCacheLine;
      if (files.empty() || (files.back().size() + alignment - 1) / alignment * alignment + size > shard_size) {
        if (!files.empty()) files.back().close();
        const Path next = path.parent_path() / shard_name(location, files.size());
        if (next == path) throw usage_error("{}: a file of its external data would have the same name", path.string());
        files.emplace_back(next);
      }
      AtomicFile& file = files.back();
      file.align(alignment);
      place->second = {files.size() - 1, file.size()};
      file.write(bytes.view);
    }
    proto->set_data_location(onnx::TensorProto::EXTERNAL);
    add_entry(*proto, "location", shard_name(location, place->second.first));
    add_entry(*proto, "offset", std::to_string(place->second.second));
    add_entry(*proto, "length", std::to_string(size));
  }
  files.back().close();
  skeleton.large.clear();
}

/// Empty if the weights stay inside the model.
std::string data_file_name(const Skeleton& skeleton, const Path& path, const Storage& storage) {
  const Path name = storage.external_data;
  if (name != name.filename() || name == path.filename() || name == "." || name == "..") {
    throw usage_error("{}: its external data cannot be '{}'; give a file name without a folder, other than the model's",
                      path.string(), name.string());
  }
  if (skeleton.large.empty()) return "";
  if (!name.empty()) return name;
  constexpr uint64_t kFraming = 64;  // More than the lengths in front of a tensor can grow by.
  uint64_t size = skeleton.model->ByteSizeLong();
  for (const auto& large : skeleton.large) size += large.bytes.view.size() + kFraming;
  return size > kProtobufLimit ? path.filename().string() + ".data" : "";
}

/// A model and its external data, whole on disk but not yet in their places.
class Draft {
 public:
  Draft(Skeleton skeleton, const Path& path, const std::string& location, uint64_t shard_size) : model_(path) {
    if (!location.empty()) write_external_data(skeleton, path, location, shard_size, data_);
    write_model(std::move(skeleton), path, model_);
    model_.close();
  }

  size_t data_files() const { return data_.size(); }

  uint64_t commit() {
    uint64_t size = model_.size();
    for (AtomicFile& file : data_) {
      file.commit();
      size += file.size();
    }
    model_.commit();
    return size;
  }

 private:
  AtomicFile model_;
  std::deque<AtomicFile> data_;
};

bool is_there(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

Path unused_beside(const Path& path) {
  for (int number = 0;; ++number) {
    Path unused = path.parent_path() / fmt::format(".bitwright-{}-{}.data", getpid(), number);
    if (!is_there(unused)) return unused;
  }
}

/// The model would land at the link's end and its data beside the link, where a reader of the model's own path would
/// find none, or an older one's.
void require_no_link_away(const Path& path) {
  namespace fs = std::filesystem;
  if (!is_there(path) || fs::equivalent(fs::canonical(path).parent_path(), fs::absolute(path).parent_path())) return;
  throw error("{}: it links to another folder, which would part it from its external data; name the file itself",
              path.string());
}

uint64_t replace(const Graph& graph, const Path& path, const Storage& storage, uint64_t shard_size) {
  const Graph in_order = sorted(graph);
  Skeleton skeleton = to_proto(in_order, Purpose::File);
  const std::string location = data_file_name(skeleton, path, storage);
  if (!location.empty()) require_no_link_away(path);
  Draft draft(std::move(skeleton), path, location, shard_size);
  if (location.empty()) return draft.commit();

  const FolderLock turn(path.parent_path());  // Else one run's model could end up with another's data.
  bool replaces_data = false;
  for (size_t i = 0; i < draft.data_files(); ++i)
    replaces_data |= is_there(path.parent_path() / shard_name(location, i));
  if (!replaces_data || !is_there(path)) return draft.commit();

  // No rename replaces two files. While the data changes, the model in place is one that reads a copy of its own.
  // A hard link would be cheaper, but the onnx package refuses external data that has one.
  const Path copy = unused_beside(path);
  Draft(to_proto(in_order, Purpose::File), path, copy.filename(), kOneFile).commit();
  const uint64_t size = draft.commit();
  unlink(copy.c_str());
  return size;
}

}  // namespace

StoredModel read(const Path& path) { return load(map_file(path), path.string(), path.parent_path()); }

StoredModel parse(const Bytes& bytes, const std::string& name) { return load(bytes, name, std::nullopt); }

uint64_t write(const Graph& graph, const Path& path, const Storage& storage) {
  return replace(graph, path, storage, kOneFile);
}

uint64_t write_in_shards(const Graph& graph, const Path& path, const Storage& storage, uint64_t shard_size) {
  const bool is_named = !storage.external_data.empty();
  return replace(graph, path, is_named ? storage : Storage{path.filename().string() + ".data"}, shard_size);
}

std::string shard_name(const std::string& first, size_t index) {
  return index == 0 ? first : fmt::format("{}_{}", first, index);
}

}  // namespace bitwright::onnx_format
