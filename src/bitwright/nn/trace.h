// From modules to a graph.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bitwright/nn/module.h"

namespace bitwright::nn {

struct TraceOptions {
  /// The mode of every module. Without it, each has its own.
  std::optional<bool> training;
  /// Whether parameters and buffers become constants with their present values. Otherwise they are inputs.
  bool constants = false;
};

/// A graph in the opset of train/term.h. It may be rewritten, as long as the other fields stay true.
struct Traced {
  struct Read {
    ParameterPtr parameter;
    ValueId value;  ///< An input or a constant, named by the parameter's path.
  };

  /// Its inputs are the module's own in their order, and those of `reads` and `seed` anywhere among them. Its outputs
  /// are the module's own, and then a new value for each of `updated`.
  Graph graph;
  std::vector<Read> reads;
  std::vector<ParameterPtr> updated;
  /// An int64 scalar input that is drawn anew for each run; kNone if nothing is random.
  ValueId seed = kNone;
};

/// The graph that `root` and the modules below it emit their nodes into.
class Trace {
 public:
  explicit Trace(const Module& root, TraceOptions options = {});
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  Builder& builder() { return builder_; }
  const TraceOptions& options() const { return options_; }

  /// Runs a module's forward(), and names the nodes that have no name "path/Op". An Error from it gets the module's
  /// name in front.
  Terms call(Module& module, const Terms& inputs);
  Term call(Module& module, Term x);
  /// The mode of the module whose forward() is running.
  bool training() const { return training_; }

  /// The value of a parameter or buffer of the tree, after any update() so far. Null gives an omitted operand.
  Term read(const ParameterPtr& parameter);
  /// Has `value`, which has the buffer's type and shape, stored in it after each run.
  void update(const ParameterPtr& buffer, Term value);
  /// An int64 scalar that is not negative, and differs from call to call and from run to run.
  Term seed();

  /// Makes a run fail with `message`, before it changes anything, unless every element of `condition` is true. This is
  /// for checking data; finish() leaves it out of the graph.
  void require(Term condition, const std::string& message) { requirements_.emplace_back(message, condition); }
  const Named<Term>& requirements() const { return requirements_; }

  /// The value with its type and shape, as far as they can be inferred.
  Value describe(Term x);

  /// Copies a graph in, with its nested bodies and its names where those are free. `inputs` stand for its feeds().
  Terms splice(const Graph& graph, const Terms& inputs);
  /// The same for the module's own inputs and outputs. Reads, updates and the seed become this trace's.
  Terms splice(const Traced& traced, const Terms& inputs);

  /// A new input with the name, type and shape of `model`.
  Term input(const Value& model);
  /// Ends the trace. Values have the shapes that can be inferred.
  Traced finish(const Terms& outputs);

 private:
  void index_tree();
  void name_nodes(NodeId first);

  const Module* root_;
  TraceOptions options_;
  Traced traced_;
  Builder builder_{traced_.graph};
  std::map<const void*, std::string> paths_;  ///< Of modules and parameters.
  std::map<const Parameter*, Term> latest_;
  Named<Term> requirements_;
  std::string path_;
  bool training_;
  uint64_t seeds_ = 0;
  NodeId described_ = 0;  ///< The nodes before this one have been through inference.
};

/// The graph of `module` on inputs with these names, types and shapes.
///
/// A module that rewrites its child calls this from forward(), with the describe()d inputs and the options of its own
/// trace. It edits the result, adds reads and updates of its own, and hands it to Trace::splice().
Traced trace(Module& module, const std::vector<Value>& inputs, const TraceOptions& options = {});

}  // namespace bitwright::nn
