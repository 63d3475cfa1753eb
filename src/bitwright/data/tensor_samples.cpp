#include "bitwright/data/tensor_samples.h"

#include <map>

#include "bitwright/data/array_samples.h"
#include "bitwright/formats/onnx/tensor_file.h"

namespace bitwright {
namespace {

/// Puts input_2 before input_10.
struct ShorterFirst {
  bool operator()(const std::string& a, const std::string& b) const {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  }
};

Sample read_sample(const std::vector<std::string>& files, const std::vector<Value>& inputs) {
  NamedArrays tensors;
  for (const std::string& file : files) tensors.push_back(onnx_format::parse_tensor(map_file(file)));
  const bool named = std::ranges::all_of(inputs, [&](const Value& input) {
    return std::ranges::count(tensors, input.name, &NamedArrays::value_type::first) > 0;
  });
  // Tools write no name or one of their own, and then the files' numbers give the order.
  if (!named && tensors.size() == inputs.size()) {
    for (auto& [name, tensor] : tensors) name.clear();
  }
  return one_sample(arrays_in(tensors), inputs);
}

}  // namespace

Samples tensor_samples(const std::vector<std::string>& files, const std::vector<Value>& inputs) {
  std::map<std::string, std::vector<std::string>, ShorterFirst> groups;
  for (const Path file : files) {
    const std::string name = file.filename();
    if (!name.starts_with("output_")) groups[name.starts_with("input_") ? file.parent_path() : file].push_back(file);
  }
  if (groups.empty()) throw error("{}: there are only outputs; put input_0.pb beside it", files.at(0));
  for (auto& [place, members] : groups) std::ranges::sort(members, ShorterFirst{});

  using Group = std::pair<std::string, std::vector<std::string>>;
  const auto all = std::make_shared<const std::vector<Group>>(groups.begin(), groups.end());
  Samples samples{.count = all->size(), .name = [all](size_t i) { return all->at(i).first; }};
  samples.read = [all, inputs](size_t i) {
    return at_place(all->at(i).first, [&] { return read_sample(all->at(i).second, inputs); });
  };
  return samples;
}

}  // namespace bitwright
