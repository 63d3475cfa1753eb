// Saving and loading a module's parameters and buffers.
#include "bitwright/base/archive.h"
#include "bitwright/base/text.h"
#include "bitwright/nn/module.h"
#include "bitwright/train/step.h"

namespace bitwright::nn {
namespace {

constexpr std::string_view kKind = "parameters";
constexpr int kVersion = 1;

/// The state without a copy.
Archive view_of(const Module& module) {
  Archive archive;
  for (const auto& [name, parameter] : module.state()) {
    if (!archive.emplace(name, training::borrowed(parameter->shape(), parameter->values())).second) {
      throw error("two of the module's parameters have the path '{}'; rename one", name);
    }
  }
  return archive;
}

std::vector<std::string> names_only_in(const Archive& archive, const Archive& other) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : archive) {
    if (!other.contains(name)) names.push_back("'" + name + "'");
  }
  return names;
}

}  // namespace

void Module::save(const Path& path) const { write_archive(view_of(*this), kKind, kVersion, path); }

void Module::load(const Path& path) {
  const Bytes bytes = map_file(path);
  try {
    load_state(parse_archive(bytes, kKind, kVersion));
  } catch (const Error& cause) {
    throw error("{}: {}", path.string(), cause.what());
  }
}

void Module::load_state(const Archive& tensors) {
  const Archive own = view_of(*this);
  std::vector<std::string> faults;
  if (const auto names = names_only_in(own, tensors); !names.empty()) {
    faults.push_back("there are no values for " + join_some(names));
  }
  if (const auto names = names_only_in(tensors, own); !names.empty()) {
    faults.push_back("the module has no " + join_some(names));
  }
  if (!faults.empty()) throw error("{}", join(faults, "; "));
  for (const auto& [name, tensor] : tensors) {
    if (const Shape& shape = own.at(name).shape(); tensor.shape() != shape) {
      throw error("'{}' has shape {}, but the module's has {}", name, to_text(tensor.shape()), to_text(shape));
    }
  }
  for (const auto& [name, parameter] : state()) parameter->assign(tensors.at(name));
}

}  // namespace bitwright::nn
