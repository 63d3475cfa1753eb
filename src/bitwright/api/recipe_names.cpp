#include "bitwright/api/recipe_names.h"

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

using Names = std::vector<std::string>;

/// Finding near names takes a pass over all of the model's.
constexpr size_t kMostAdvised = 200;

struct Gone {
  std::string option;
  std::string name;
  const Names* known;
};

/// NAME of NAME=VALUE; empty if there is none.
std::string name_in(const std::string& rule) {
  const size_t sign = rule.rfind('=');
  return sign == std::string::npos ? "" : rule.substr(0, sign);
}

class Audit {
 public:
  /// Options that choose nodes may name those of either graph. The mix names only those of `prepared`.
  Audit(const Recipe& recipe, const Graph& original, const Graph& prepared) : recipe_(recipe) {
    for (const ValueId id : original.feeds()) inputs_.push_back(original.values[id].name);
    for (const ValueId id : original.main().outputs) outputs_.push_back(original.values[id].name);
    outputs_.insert(outputs_.end(), recipe.outputs.begin(), recipe.outputs.end());
    for (const Value& value : prepared.values) {
      if (!value.data) tensors_.push_back(value.name);
    }
    for (const Node& node : prepared.nodes) planned_.push_back(prepared.label(node).name);
    for (const Graph* graph : {&original, &prepared}) {
      for (const Node& node : graph->nodes) {
        add(graph->label(node));
        for (const Label& label : node.absorbed) add(label);
      }
    }
    for (Names* names : {&inputs_, &outputs_, &tensors_, &planned_, &nodes_, &ops_}) {
      std::ranges::sort(*names);
      names->erase(std::unique(names->begin(), names->end()), names->end());
    }
  }

  void check_cut() {
    for (const std::string& name : recipe_.outputs) exact("outputs", name, tensors_);
  }

  void check_feeds() {
    for (const std::string& rule : recipe_.input_shape) exact("input_shape", name_in(rule), inputs_);
    for (const std::string& rule : recipe_.feedback) {
      const size_t sign = rule.find('=');
      exact("feedback", std::string(trim(rule.substr(0, sign))), outputs_);
      exact("feedback", std::string(trim(rule.substr(sign + 1))), inputs_);
    }
  }

  void check_choices() {
    for (const std::string& rule : recipe_.input_type) exact("input_type", name_in(rule), inputs_);
    for (const std::string& rule : recipe_.output_type) exact("output_type", name_in(rule), outputs_);
    for (const std::string& op : recipe_.exclude_op) selector("exclude_op", "op:" + op);
    for (const std::string& glob : recipe_.exclude) selector("exclude", glob);
    for (const std::string& rule : recipe_.layer) selector("layer", name_in(rule));
    for (const std::string& rule : recipe_.mix) {
      if (!may_be_added_later(name_in(rule))) exact("mix", name_in(rule), planned_);
    }
  }

  const std::vector<Gone>& gone() const { return gone_; }

  Error failure(const std::string& model) const {
    Names lines;
    for (const auto& [option, name, known] : gone_) {
      const std::string advice = lines.size() < kMostAdvised ? suggestion(name, *known) : "";
      lines.push_back(fmt::format("'{}' (in {}{})", name, option, advice));
    }
    return error("{} lacks {} of the recipe or the options: {}; rename or remove them{}", model,
                 counted(gone_.size(), "name"), join(lines), has_mix() ? kSearchAgain : "");
  }

  bool has_mix() const { return std::ranges::count(gone_, "mix", &Gone::option) > 0; }

 private:
  static constexpr const char* kSearchAgain = ", or search for a new mix, as the mix is of another model";

  void add(const Label& label) {
    nodes_.push_back(label.name);
    ops_.push_back(label.op);
  }

  /// Smoothing adds nodes after calibration, which are named after a tensor.
  bool may_be_added_later(const std::string& name) const {
    return std::ranges::binary_search(tensors_, name.substr(0, name.find("_smooth")));
  }

  void exact(const char* option, const std::string& name, const Names& known) {
    if (!name.empty() && !std::ranges::binary_search(known, name)) gone_.push_back({option, name, &known});
  }

  void selector(const char* option, const std::string& text) {
    const bool by_op = text.starts_with("op:");
    const std::string glob = by_op ? text.substr(3) : text;
    const Names& known = by_op ? ops_ : nodes_;
    const auto matches = [&](const std::string& name) {
      return by_op ? matches_glob(lower_case(glob), lower_case(name)) : matches_glob(glob, name);
    };
    if (std::ranges::none_of(known, matches)) gone_.push_back({option, glob, &known});
  }

  const Recipe& recipe_;
  Names inputs_;  ///< Sorted, as are the others.
  Names outputs_;
  Names tensors_;
  Names planned_;
  Names nodes_;
  Names ops_;
  std::vector<Gone> gone_;
};

}  // namespace

void require_end_names(const Job& job) {
  const Recipe& recipe = job.recipe;
  if (recipe.outputs.empty() && recipe.input_shape.empty() && recipe.feedback.empty()) return;
  Audit audit(recipe, job.original(), job.original());
  audit.check_cut();
  audit.check_feeds();
  if (audit.gone().empty()) return;
  audit.check_choices();
  if (audit.gone().size() > 1) throw audit.failure(job.model.name);
}

void require_names(const Job& job, const Graph& prepared) {
  Audit audit(job.recipe, job.original(), prepared);
  audit.check_choices();
  if (audit.gone().size() > 1 || audit.has_mix()) throw audit.failure(job.model.name);
}

}  // namespace bitwright
