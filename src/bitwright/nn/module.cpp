#include "bitwright/nn/module.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "bitwright/base/text.h"
#include "bitwright/nn/programs.h"

namespace bitwright::nn {
namespace {

template <class T>
T find(const Named<T>& list, std::string_view name) {
  const auto found = std::ranges::find(list, name, &Named<T>::value_type::first);
  return found == list.end() ? nullptr : found->second;
}

/// Puts `part` in the place of its namesake in `list`, or else at the end.
template <class T>
void put(Module& owner, Named<T>& list, const std::string& name, T part) {
  if (!part) throw usage_error("{}: '{}' is null", owner.type(), name);
  const auto place = std::ranges::find(list, name, &Named<T>::value_type::first) - list.begin();
  owner.remove(name);
  list.emplace(list.begin() + place, name, std::move(part));
}

std::string joined(const std::string& path, const std::string& name) {
  return path.empty() || name.empty() ? path + name : path + "." + name;
}

void walk(const Module& module, const std::string& path, std::set<const Module*>& seen, Named<ModulePtr>& found) {
  for (const auto& [name, child] : module.children()) {
    if (!seen.insert(child.get()).second) continue;
    found.emplace_back(joined(path, name), child);
    walk(*child, joined(path, name), seen, found);
  }
}

}  // namespace

struct Module::Twins {
  std::map<ParameterPtr, ParameterPtr> parameters;
  std::map<ModulePtr, ModulePtr> modules;
};

Module::Module(std::string type) : type_(std::move(type)), programs_(std::make_shared<Programs>()) { changed(); }

std::vector<Tensor> Module::run(const std::vector<Tensor>& inputs) {
  const auto emit = [&](Trace& trace, const Terms& terms) { return trace.call(*this, terms); };
  const std::shared_ptr<const Program> program = programs_->find(*this, inputs, 0, emit);
  Program::Result result = program->run(inputs);
  program->update_buffers(result);
  return std::move(result.outputs);
}

void Module::train(bool on) {
  training_ = on;
  for (const auto& [path, module] : descendants()) module->training_ = on;
}

void Module::add_parameter(const std::string& name, ParameterPtr parameter) {
  put(*this, parameters_, name, std::move(parameter));
}

void Module::add_buffer(const std::string& name, ParameterPtr buffer) {
  if (buffer) buffer->set_trainable(false);
  put(*this, buffers_, name, std::move(buffer));
}

void Module::add_child(const std::string& name, ModulePtr child) {
  const auto is_this = [&](const auto& entry) { return entry.second.get() == this; };
  if (child && (child.get() == this || std::ranges::any_of(child->descendants(), is_this))) {
    throw usage_error("{}: its child '{}' would contain it; modules must form a tree", type_, name);
  }
  put(*this, children_, name, std::move(child));
}

void Module::remove(std::string_view name) {
  const auto is_it = [&](const auto& entry) { return entry.first == name; };
  std::erase_if(parameters_, is_it);
  std::erase_if(buffers_, is_it);
  std::erase_if(children_, is_it);
  changed();
}

ParameterPtr Module::parameter(std::string_view name) const {
  const ParameterPtr found = find(parameters_, name);
  return found ? found : find(buffers_, name);
}

ModulePtr Module::child(std::string_view name) const { return find(children_, name); }

Named<ModulePtr> Module::descendants() const {
  std::set<const Module*> seen;
  Named<ModulePtr> found;
  walk(*this, "", seen, found);
  return found;
}

Named<ParameterPtr> Module::gather(Named<ParameterPtr> Module::* list) const {
  std::set<ParameterPtr> seen;
  Named<ParameterPtr> found;
  const auto take = [&](const std::string& path, const Module& module) {
    for (const auto& [name, parameter] : module.*list) {
      if (seen.insert(parameter).second) found.emplace_back(joined(path, name), parameter);
    }
  };
  take("", *this);
  for (const auto& [path, module] : descendants()) take(path, *module);
  return found;
}

Named<ParameterPtr> Module::named_parameters() const { return gather(&Module::parameters_); }

Named<ParameterPtr> Module::named_buffers() const { return gather(&Module::buffers_); }

Named<ParameterPtr> Module::state() const {
  Named<ParameterPtr> all = named_parameters();
  std::ranges::move(named_buffers(), std::back_inserter(all));
  return all;
}

std::vector<ParameterPtr> Module::parameters() const {
  std::vector<ParameterPtr> all;
  for (const auto& [name, parameter] : named_parameters()) all.push_back(parameter);
  return all;
}

ModulePtr Module::clone() const {
  Twins twins;
  return clone(twins);
}

ModulePtr Module::clone(Twins& twins) const {
  ModulePtr result = copy();
  *result = *this;
  result->programs_ = std::make_shared<Programs>();
  result->changed();
  for (Named<ParameterPtr>* list : {&result->parameters_, &result->buffers_}) {
    for (auto& [name, parameter] : *list) {
      ParameterPtr& twin = twins.parameters[parameter];
      if (!twin) twin = std::make_shared<Parameter>(*parameter);
      twin->clear_gradient();
      parameter = twin;
    }
  }
  for (auto& [name, child] : result->children_) {
    ModulePtr& twin = twins.modules[child];
    if (!twin) twin = child->clone(twins);
    child = twin;
  }
  return result;
}

void Module::changed() {
  static std::atomic<uint64_t> revisions;
  revision_ = ++revisions;
}

std::vector<uint64_t> Module::fingerprint() const {
  std::vector<uint64_t> words;
  const auto take = [&](const Module& module) {
    words.insert(words.end(), {module.revision_, module.training_});
    for (const auto& [name, parameter] : module.parameters_) words.push_back(parameter->trainable());
  };
  take(*this);
  for (const auto& [path, module] : descendants()) take(*module);
  return words;
}

Terms Layer::forward(Trace& trace, const Terms& inputs) {
  if (inputs.size() != 1) throw error("it takes 1 input, and was given {}", inputs.size());
  return {apply(trace, inputs[0])};
}

}  // namespace bitwright::nn
