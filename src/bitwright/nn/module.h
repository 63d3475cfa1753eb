// A module owns parameters, buffers and other modules, and says what it computes by emitting ONNX nodes.
//
//   class Block : public Cloneable<Block> {
//    public:
//     explicit Block(int64_t width) : Cloneable("Block") { add_child("dense", std::make_shared<Linear>(width, width));
//     } Term apply(Trace& trace, Term x) override { return x + trace.call(*child("dense"), x); }
//   };
//
// A module finds its parts by name and keeps no pointers to them, so that a clone finds its own.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bitwright/nn/parameter.h"
#include "bitwright/train/term.h"

namespace bitwright::nn {

using training::Term;
using Terms = std::vector<Term>;

class Module;
class Programs;
class Trace;
using ModulePtr = std::shared_ptr<Module>;

template <class T>
using Named = std::vector<std::pair<std::string, T>>;

class Module {
 public:
  virtual ~Module() = default;

  /// Emits the nodes; see nn/trace.h. It runs once for each mode and set of input shapes, not once for each batch.
  virtual Terms forward(Trace& trace, const Terms& inputs) = 0;

  /// Computes the outputs. In training mode that also updates the buffers, which only one thread may do at a time.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);

  const std::string& type() const { return type_; }
  /// What messages call it. It is empty until it is set; its path in the tree then stands in.
  const std::string& name() const { return name_; }
  void set_name(std::string name) { name_ = std::move(name); }

  /// A new module is in training mode.
  bool training() const { return training_; }
  /// Sets the mode of its children too.
  void train(bool on = true);
  void eval() { train(false); }

  /// Each of these replaces a part of the same name. One parameter or child may be added in several places.
  void add_parameter(const std::string& name, ParameterPtr parameter);
  /// A buffer is saved and cloned like a parameter, but is not trained; see Trace::update().
  void add_buffer(const std::string& name, ParameterPtr buffer);
  /// A child with an empty name adds nothing to the paths of its parts, which suits a module that wraps it.
  void add_child(const std::string& name, ModulePtr child);
  /// Does nothing if there is no such part.
  void remove(std::string_view name);

  /// Its own parameter or buffer, or its own child; null if there is none.
  ParameterPtr parameter(std::string_view name) const;
  ModulePtr child(std::string_view name) const;
  const Named<ModulePtr>& children() const { return children_; }

  /// Its own and then its children's, by paths such as "block.dense.weight". A shared one comes once.
  Named<ParameterPtr> named_parameters() const;
  Named<ParameterPtr> named_buffers() const;
  /// The parameters, and then the buffers.
  Named<ParameterPtr> state() const;
  std::vector<ParameterPtr> parameters() const;
  /// The modules below it, each before its own children.
  Named<ModulePtr> descendants() const;

  /// A module like this one with parameters and buffers of its own. What is shared within this one is shared within
  /// the clone. Gradients are left behind.
  ModulePtr clone() const;

  /// Writes the parameters and buffers, replacing `path` atomically.
  void save(const std::filesystem::path& path) const;
  /// Both throw, and change nothing, unless the names and shapes are exactly those of state().
  void load(const std::filesystem::path& path);
  void load_state(const std::map<std::string, Tensor>& tensors);

  /// To be called after a change of settings that makes forward() emit other nodes.
  void changed();
  /// Differs whenever a graph that was traced from this module may be out of date.
  std::vector<uint64_t> fingerprint() const;

 protected:
  explicit Module(std::string type);
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;

  /// An object of the same class with the same settings; clone() gives it its parts. See Cloneable.
  virtual ModulePtr copy() const = 0;

 private:
  struct Twins;
  ModulePtr clone(Twins& twins) const;
  Named<ParameterPtr> gather(Named<ParameterPtr> Module::* list) const;

  std::string type_;
  std::string name_;
  bool training_ = true;
  uint64_t revision_ = 0;
  Named<ParameterPtr> parameters_;
  Named<ParameterPtr> buffers_;
  Named<ModulePtr> children_;
  std::shared_ptr<Programs> programs_;
};

/// A module with one input and one output.
class Layer : public Module {
 public:
  virtual Term apply(Trace& trace, Term x) = 0;
  Terms forward(Trace& trace, const Terms& inputs) override;

 protected:
  using Module::Module;
};

/// Gives `Self` a copy() from its copy constructor. A module with several inputs or outputs has Module as its `Base`.
template <class Self, class Base = Layer>
class Cloneable : public Base {
 protected:
  explicit Cloneable(std::string type) : Base(std::move(type)) {}
  ModulePtr copy() const override { return std::make_shared<Self>(static_cast<const Self&>(*this)); }
};

}  // namespace bitwright::nn
