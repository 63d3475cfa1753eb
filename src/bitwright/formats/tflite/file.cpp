#include "bitwright/formats/tflite/file.h"

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/appended_zip.h"
#include "bitwright/formats/tflite/model.h"

namespace bitwright::tflite_format {
namespace {

constexpr size_t kAlignment = 16;

size_t aligned(size_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

/// Bytes that a table holds itself, or else gives the place of, after the flatbuffer.
struct Payload {
  Record* table;
  std::string field;
  std::string prefix;  ///< Of the names of the offset and size fields.
  Bytes bytes;
};

/// Metadata are not among them, as runtimes look for those only inside.
std::vector<Payload> payloads_of(Record& model) {
  const auto list = [](Record& table, const char* name) -> Records& {
    return std::get<Records>(table.fields.at(name));
  };
  std::vector<Payload> payloads;
  Records& buffers = list(model, "buffers");
  std::vector<bool> stays(buffers.size());
  for (const Record& entry : model.get<Records>("metadata")) stays[entry.integer("buffer")] = true;
  for (size_t index = 1; index < buffers.size(); ++index) {
    if (!stays[index]) payloads.push_back({&buffers[index], "data", "", buffers[index].get<Bytes>("data")});
  }
  for (Record& subgraph : list(model, "subgraphs")) {
    for (Record& op : list(subgraph, "operators")) {
      if (!op.has("custom_options")) continue;
      payloads.push_back({&op, "custom_options", "large_custom_options_", op.get<Bytes>("custom_options")});
    }
  }
  return payloads;
}

void place(const std::vector<Payload>& payloads, size_t start) {
  for (const Payload& payload : payloads) {
    start = aligned(start);
    payload.table->erase(payload.field);
    payload.table->set(payload.prefix + "offset", static_cast<int64_t>(start));
    payload.table->set(payload.prefix + "size", std::ssize(payload.bytes.view));
    start += payload.bytes.view.size();
  }
}

void write_model(AtomicFile& file, Record model, const Schema& schema, size_t inline_limit) {
  std::vector<Payload> payloads = payloads_of(model);
  size_t total = 0;
  for (const Payload& payload : payloads) total += payload.bytes.view.size();
  if (total > inline_limit) {
    // The offsets' values do not change the flatbuffer's size, so a first pass finds where it ends.
    place(payloads, kAlignment);
    place(payloads, encode_model(model, schema).view.size());
  } else {
    payloads.clear();
  }
  file.write(encode_model(model, schema).view);
  for (const Payload& payload : payloads) {
    file.align(kAlignment);
    file.write(payload.bytes.view);
  }
}

}  // namespace

std::optional<Dialect> dialect_of(const Bytes& bytes) {
  if (bytes.view.size() < 8) return std::nullopt;
  const std::string_view identifier = as_text(bytes).substr(4, 4);
  if (identifier == "TFL3") return Dialect::TfLite;
  if (identifier == "CIR0") return Dialect::Circle;
  return std::nullopt;
}

StoredModel parse(const Bytes& bytes, const std::string& name) {
  const std::optional<Dialect> dialect = dialect_of(bytes);
  if (!dialect) throw error("{}: it is not a TFLite or Circle model, as it has neither's identifier", name);
  const Schema& schema = schema_of(*dialect);
  try {
    return {.graph = to_graph(decode_model(bytes, schema), bytes, schema), .size = bytes.view.size()};
  } catch (const Error& cause) {
    throw error("{}: {}", name, cause.what());
  }
}

StoredModel read(const Path& path) {
  StoredModel model = parse(map_file(path), path.string());
  model.files = {path};
  return model;
}

uint64_t write(const Graph& graph, const Path& path, Dialect dialect, size_t inline_limit) {
  Record model = to_model(graph, dialect);
  AtomicFile file(path);
  write_model(file, std::move(model), schema_of(dialect), inline_limit);
  const std::string zip = zip_placed_at(unpack(graph.extra).take<std::string>("zip"), file.size());
  file.write(zip);
  file.commit();
  return file.size();
}

uint64_t write(const Graph& graph, const Path& path, Dialect dialect) {
  return write(graph, path, dialect, kInlineLimit);
}

}  // namespace bitwright::tflite_format
