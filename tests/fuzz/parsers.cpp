#include "parsers.h"

#include <fstream>
#include <stdexcept>

#include "bitwright/algorithms/training_state.h"
#include "bitwright/api/models.h"
#include "bitwright/base/text.h"
#include "bitwright/data/arrays.h"
#include "bitwright/formats/mxnet/checkpoint.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/tflite/format.h"
#include "bitwright/plan/range_table.h"
#include "bitwright/plan/stats.h"
#include "bitwright/plan/verify.h"

namespace bitwright::fuzz {
namespace {

Path scratch(const char* name) {
  static const TemporaryFolder folder;
  return folder / name;
}

Path saved(const Bytes& input, const char* name) {
  const Path path = scratch(name);
  std::ofstream(path, std::ios::binary) << as_text(input);
  return path;
}

/// What bitwright writes, it must read again.
template <class Read>
void reread(Read read) {
  try {
    read();
  } catch (const Error& refusal) {
    throw std::logic_error(std::string("its own output was refused: ") + refusal.what());
  }
}

/// For a step that may refuse without the next ones depending on it.
template <class Step>
void attempt(Step step) {
  try {
    step();
  } catch (const Error&) {
    return;
  }
}

/// A reader's checks are only enough if the stages that trust them survive too.
void use_model(const Graph& graph, const Format& format) {
  static std::map<std::string, Target> targets;
  if (!targets.contains(format.name)) targets[format.name] = load_target(format.default_target);
  attempt([&] {
    const Graph typed = format.lift(graph);
    describe_nodes(typed, format);
    violations(typed, format, targets.at(format.name));
  });
  attempt([&] { onnx_view(format, graph); });
  format.write(graph, scratch("written"), {});
  reread([&] { format.read(scratch("written")); });
}

void onnx(const Bytes& input) {
  const Format& format = onnx_format::format();
  use_model(format.parse(input, "model").graph, format);
}

void flatbuffer(const Bytes& input) {
  const auto dialect = tflite_format::dialect_of(input);
  const Format& format = tflite_format::format(dialect.value_or(tflite_format::Dialect::TfLite));
  use_model(format.parse(input, "model").graph, format);
}

/// The symbol's JSON, a zero byte, and the parameters.
void mxnet(const Bytes& input) {
  const size_t end = as_text(input).find('\0');
  mxnet_format::Checkpoint checkpoint{mxnet_format::parse_symbol(as_text(input).substr(0, end))};
  if (end != std::string_view::npos) {
    checkpoint.params = mxnet_format::parse_params(Bytes::of(std::string(as_text(input).substr(end + 1))));
  }
  mxnet_format::to_onnx(checkpoint, mxnet_format::input_graph(checkpoint));
}

void params(const Bytes& input) {
  for (const auto& [name, tensor] : mxnet_format::parse_params(input)) tensor.cast(DType::Float32);
}

void arrays(const Path& path) {
  const Workers workers(1);
  for (const Array& array : arrays_in(path)) {
    if (array.dtype == DType::Unknown) continue;
    const Bytes elements = array.open(workers)(0, byte_count(array.dtype, array.shape));
    Tensor(array.dtype, array.shape, elements).cast(DType::Float32);
  }
}

void npy(const Bytes& input) { arrays(saved(input, "input.npy")); }

void npz(const Bytes& input) { arrays(saved(input, "input.npz")); }

void statistics(const Bytes& input) {
  const Stats stats = read_stats(saved(input, "input.stats"));
  write_stats(stats, scratch("written"));
  reread([] { read_stats(scratch("written")); });
  Stats(stats).merge(stats);
}

void checkpoint(const Bytes& input) {
  write_checkpoint(read_checkpoint(saved(input, "input.checkpoint"), {}), scratch("written"));
  reread([] { read_checkpoint(scratch("written"), {}); });
}

void recipe(const Bytes& input) {
  const Recipe read = recipe_from_json(std::string(as_text(input)), "recipe");
  validate(read);
  const std::string written = to_json(read);
  reread([&] { recipe_from_json(written, "written"); });
}

void target(const Bytes& input) {
  const Path path = saved(input, "input.json");
  load_target(path);
  write_text(scratch("written.json"), resolved_target_json(path));
  reread([] { load_target(scratch("written.json")); });
}

void range_table(const Bytes& input) {
  write_range_table(read_range_table(saved(input, "input.csv")), scratch("written.csv"));
  reread([] { read_range_table(scratch("written.csv")); });
}

}  // namespace

const std::map<std::string_view, Parser>& parsers() {
  static const std::map<std::string_view, Parser> all{{"onnx", onnx},
                                                      {"flatbuffer", flatbuffer},
                                                      {"mxnet", mxnet},
                                                      {"params", params},
                                                      {"npy", npy},
                                                      {"npz", npz},
                                                      {"statistics", statistics},
                                                      {"checkpoint", checkpoint},
                                                      {"recipe", recipe},
                                                      {"target", target},
                                                      {"range_table", range_table}};
  return all;
}

}  // namespace bitwright::fuzz
