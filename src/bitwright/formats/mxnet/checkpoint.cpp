#include "bitwright/formats/mxnet/checkpoint.h"

#include "bitwright/base/text.h"
#include "bitwright/data/arrays.h"

namespace bitwright::mxnet_format {
namespace {

/// 12 for PREFIX-0012.params, and -1 for PREFIX.params.
std::optional<int64_t> epoch_of(const Path& file, const std::string& prefix) {
  const std::string stem = file.stem().string();
  if (suffix_of(file) != ".params") return std::nullopt;
  if (stem == prefix) return -1;
  if (!stem.starts_with(prefix + "-")) return std::nullopt;
  return number_in<uint32_t>(stem.substr(prefix.size() + 1));
}

Path newest_params(const Path& symbol_file) {
  constexpr std::string_view kEnding = "-symbol";
  std::string prefix = symbol_file.stem().string();
  if (lower_case(prefix).ends_with(kEnding)) prefix.resize(prefix.size() - kEnding.size());
  const Path folder = symbol_file.parent_path();
  std::map<std::pair<int64_t, Path>, Path> found;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder / ".", unreadable)) {
    const Path name = entry.path().filename();
    if (const auto epoch = epoch_of(name, prefix)) found[{*epoch, name}] = folder / name;
  }
  if (found.empty()) {
    throw error("{}: there is no {}-NNNN.params beside it; name the weights with --params", symbol_file.string(),
                prefix);
  }
  return found.rbegin()->second;
}

/// MXNet 2 writes an .npz archive under the same name.
Params archived_params(const Path& path) {
  Params params;
  for (const Array& array : arrays_in(path)) {
    if (array.dtype == DType::Unknown) throw error("'{}' holds {}, and not numbers", array.name, array.contents);
    params[variable_name(array.name)] = array.read(Workers(1));
  }
  return params;
}

template <class Parse>
auto parse_file(const Path& path, uint64_t& size, Parse parse) {
  const Bytes bytes = map_file(path);
  size += bytes.view.size();
  return at_place(path, [&] { return parse(bytes); });
}

}  // namespace

bool is_checkpoint(const Path& path) { return suffix_of(path) == ".json" || suffix_of(path) == ".params"; }

Checkpoint read(const Path& symbol_file, const Path& params_file) {
  if (suffix_of(symbol_file) == ".params") {
    throw error("{} holds only weights; name the -symbol.json file as the model, and this one with --params",
                symbol_file.string());
  }
  Checkpoint checkpoint{.symbol_file = symbol_file};
  checkpoint.symbol =
      parse_file(symbol_file, checkpoint.size, [](const Bytes& bytes) { return parse_symbol(as_text(bytes)); });
  checkpoint.params_file = params_file.empty() ? newest_params(symbol_file) : params_file;
  checkpoint.params = parse_file(checkpoint.params_file, checkpoint.size, [&](const Bytes& bytes) {
    return as_text(bytes).starts_with("PK") ? archived_params(checkpoint.params_file) : parse_params(bytes);
  });
  return checkpoint;
}

}  // namespace bitwright::mxnet_format
