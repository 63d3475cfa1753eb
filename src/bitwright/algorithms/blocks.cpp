#include "bitwright/algorithms/blocks.h"

#include <algorithm>
#include <set>

#include "bitwright/algorithms/output_losses.h"
#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

/// What a value depends on, as bits.
constexpr int kSample = 1;
constexpr int kWeight = 2;

class Splitter {
 public:
  Splitter(const Graph& view, const std::vector<ValueId>& parts, const Graph& exact)
      : view_(view), parts_(parts), uses_(view), selected_(after_selection(view)), sources_(view.values.size()) {
    for (const Node& node : exact.nodes) {
      for (const ValueId id : node.outputs) known_.insert(id == kNone ? "" : exact.values[id].name);
    }
    for (const ValueId id : std::span(view.main().inputs).first(exact.feeds().size())) sources_[id] = kSample;
    for (const ValueId id : parts) sources_[id] = view.values[id].rank() >= 2 ? kWeight : 0;
    std::vector<int> of_bodies(view.bodies.size());
    for (const Node& node : view.nodes) {
      int all = 0;
      for (const ValueId id : node.inputs) all |= id == kNone ? 0 : sources_[id];
      for (const BodyId body : node.bodies()) all |= of_bodies[body];
      of_bodies[node.body] |= all;
      for (const ValueId id : node.outputs) {
        if (id != kNone) sources_[id] = all;
      }
    }
  }

  bool is_layer(const Node& node) const {
    const auto reads = [&](auto is) {
      return std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kNone && is(sources_[id]); });
    };
    return reads([](int own) { return own == kWeight; }) && reads([](int own) { return (own & kSample) != 0; });
  }

  /// The first node of each block but the first.
  std::vector<NodeId> cuts(int shortest) const {
    std::vector<NodeId> found;
    std::set<ValueId> passing;
    int layers = 0;
    NodeId best = kNone;  // since the last layer: the narrowest cut, and the latest of those
    size_t width = 0;
    for (NodeId id = 0; id < view_.node_count(); ++id) {
      const Node& node = view_.nodes[id];
      if (is_layer(node)) {
        if (best != kNone && layers >= (width == 1 ? shortest : 4 * shortest)) {
          found.push_back(best);
          layers = 0;
        }
        best = kNone;
        ++layers;
      }
      std::ranges::copy_if(node.outputs, std::inserter(passing, passing.end()),
                           [&](ValueId y) { return is_learned(y); });
      std::erase_if(passing, [&](ValueId value) { return last_reader(value) <= id; });
      const bool can_cut = node.body == kMainBody && !passing.empty() &&
                           std::ranges::all_of(passing, [&](ValueId value) { return is_known(value); });
      if (can_cut && (best == kNone || passing.size() <= width))
        std::tie(best, width) = std::pair(id + 1, passing.size());
    }
    if (layers < shortest && !found.empty()) found.pop_back();
    return found;
  }

  /// `taken` holds the parts of earlier blocks.
  Block block(NodeId begin, NodeId end, std::set<ValueId>& taken) const {
    Block block;
    std::set<ValueId> read;
    for (NodeId id = begin; id < end; ++id) {
      const Node& node = view_.nodes[id];
      for (const ValueId x : node.inputs) note_read(x, read);
      std::ranges::copy_if(node.outputs, std::back_inserter(block.outputs), [&](ValueId y) {
        return is_learned(y) && is_known(y) && (last_reader(y) >= end || uses_.returned(y));
      });
    }
    std::ranges::copy_if(read, std::back_inserter(block.inputs), [&](ValueId x) {
      return (sources_[x] & kSample) != 0 && view_.values[x].body == kMainBody && uses_.producer(x) < begin;
    });
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (read.contains(parts_[i]) && taken.insert(parts_[i]).second) block.parts.push_back(i);
    }
    return block;
  }

 private:
  /// What does not depend on the sample is computed anew by each block that reads it.
  void note_read(ValueId value, std::set<ValueId>& read) const {
    for (std::vector<ValueId> open{value}; !open.empty();) {
      const ValueId id = open.back();
      open.pop_back();
      if (id == kNone || !read.insert(id).second || (sources_[id] & kSample) != 0 || uses_.producer(id) == kNone)
        continue;
      std::ranges::copy(view_.nodes[uses_.producer(id)].inputs, std::back_inserter(open));
    }
  }

  bool is_learned(ValueId id) const {
    return id != kNone && sources_[id] == (kSample | kWeight) && view_.values[id].dtype == DType::Float32 &&
           view_.values[id].body == kMainBody;
  }
  bool is_known(ValueId id) const { return !selected_[id] && known_.contains(view_.values[id].name); }
  NodeId last_reader(ValueId id) const { return uses_.readers(id).empty() ? kNone : uses_.readers(id).back().node; }

  const Graph& view_;
  const std::vector<ValueId>& parts_;
  std::set<std::string> known_;
  Uses uses_;
  std::vector<bool> selected_;
  std::vector<int> sources_;
};

}  // namespace

std::vector<Block> split_into_blocks(const Graph& view, const std::vector<ValueId>& parts, const Graph& exact,
                                     int most) {
  const Splitter splitter(view, parts, exact);
  const auto layers =
      static_cast<int>(std::ranges::count_if(view.nodes, [&](const Node& node) { return splitter.is_layer(node); }));
  std::vector<NodeId> ends = splitter.cuts(std::max(2, (layers + most - 1) / most));
  ends.push_back(view.node_count());
  std::vector<Block> blocks;
  std::set<ValueId> taken;
  for (size_t i = 0; i < ends.size(); ++i) {
    Block block = splitter.block(i == 0 ? 0 : ends[i - 1], ends[i], taken);
    if (!block.outputs.empty() && !block.parts.empty()) blocks.push_back(std::move(block));
  }
  return blocks;
}

}  // namespace bitwright
