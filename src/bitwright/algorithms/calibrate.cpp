#include "bitwright/algorithms/calibrate.h"

#include <numeric>

#include "bitwright/algorithms/on_sample.h"
#include "bitwright/base/text.h"
#include "bitwright/ir/patches.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

constexpr int64_t kMostChannels = 1 << 16;

/// What one sample showed.
struct Seen {
  std::vector<ValueStats> values;           ///< By probe.
  std::vector<std::vector<float>> patches;  ///< By layer.
};

class Calibration {
 public:
  Calibration(const Graph& view, const Samples& samples, const Needs& needs, const Workers& workers, Part part)
      : samples_(samples),
        workers_(workers),
        part_{part.first, std::max(part.total, samples.count)},
        stats_{.samples = samples.count} {
    for (const auto& [name, need] : needs) {
      stats_.values[name];
      for (const auto& [key, window] : need.patches) stats_.patches[key] = Moments(window.groups, window.width());
    }
    for (const ValueId id : computed_values(view, [&](const std::string& name) { return needs.contains(name); })) {
      const auto& [name, need] = *needs.find(view.values[id].name);
      probes_.push_back({id, name, &need, &stats_.values[name], layers_.size()});
      for (const auto& [key, window] : need.patches) layers_.push_back(&stats_.patches[key]);
    }
    batch_ = batch_size(needs);
  }

  Stats run(const Graph& view, Device device) {
    if (probes_.empty()) return std::move(stats_);
    SessionOptions options{.device = device};
    for (const Probe& probe : probes_) options.probes.push_back(probe.value);
    workers_.poll();
    const Session session(view, options);

    // Patches wait for the end of a round, when the threads turn from samples to layers.
    const size_t round = layers_.empty() ? samples_.count : (workers_.threads() + batch_ - 1) / batch_ * batch_;
    for (size_t first = 0; first < samples_.count; first += round) {
      const size_t count = std::min(round, samples_.count - first);
      waiting_.assign(layers_.empty() ? 0 : count, {});
      workers_.for_each_then(layers_.empty() ? kTask : "", count, [&](size_t offset) {
        return [this, offset, seen = std::make_shared<Seen>(observe(session, first + offset))] {
          for (size_t i = 0; i < probes_.size(); ++i) probes_[i].stats->merge(seen->values[i]);
          if (!layers_.empty()) waiting_[offset] = std::move(seen->patches);
        };
      });
      if (layers_.empty()) break;
      add_moments();
      workers_.report(kTask, first + count, samples_.count);
    }
    return std::move(stats_);
  }

 private:
  static constexpr std::string_view kTask = "calibrating";

  struct Probe {
    ValueId value;
    std::string name;
    const Need* need;
    ValueStats* stats;
    size_t first_layer;
  };

  /// How many samples' patches go into the moments together: enough for BLAS while they fit in memory, and the same on
  /// any number of threads.
  size_t batch_size(const Needs& needs) const {
    constexpr int64_t kMostFloats = int64_t{48} << 20U;
    int64_t floats = 1;
    for (const auto& [name, need] : needs) {
      for (const auto& [key, window] : need.patches)
        floats += patches_per_sample(window) * window.groups * window.width();
    }
    return std::clamp<int64_t>(kMostFloats / floats, 2, 8);
  }

  /// How many patches to take from each sample. Wide ones cost more, and come from smaller images.
  int64_t patches_per_sample(const Window& window) const {
    const auto count = static_cast<int64_t>(part_.total);
    // A depthwise layer's patches are long, but each group's nine weights need few of them.
    if (window.groups > 1 && window.width() <= 64) return std::max<int64_t>(64, 8192 / count);
    if (window.kernel.empty()) return std::max<int64_t>(32, 8192 / count);
    if (window.width() > 2000) return std::max<int64_t>(24, 6144 / count);
    return window.width() > 600 ? std::max<int64_t>(64, 12288 / count) : std::max<int64_t>(256, 32768 / count);
  }

  void take(const Probed& probed, const ValueExtent& extent, size_t sample, Seen& seen) const {
    const Probe& probe = probes_[probed.index];
    const Need& need = *probe.need;
    ValueStats now{.count = probed.values.size(), .range = extent.range, .shape = probed.shape};
    if (need.histogram) now.histogram = histogram_of(probed.values, extent.range);
    if (extent.has_infinity) now.infinite_in = samples_.name(sample);
    if (const int rank = static_cast<int>(probed.shape.size()); need.channel_axis && rank > 1) {
      now.channel_axis = (*need.channel_axis + rank) % rank;
      if (probed.shape[now.channel_axis] <= kMostChannels) {
        now.extremes = extremes_of(probed.values, probed.shape, now.channel_axis);
      }
    }
    if (need.columns && !extent.has_infinity && !extent.has_nan && !probed.shape.empty() &&
        probed.shape.back() <= kMostChannels) {
      now.columns = summarise_columns(probed.values, probed.shape.back());
    }
    seen.values[probed.index].merge(now);

    size_t layer = probe.first_layer;
    for (const auto& [key, window] : need.patches) {
      std::vector<float>& rows = seen.patches[layer++];
      // A loop's body shows its values many times in one sample.
      const int64_t wanted = patches_per_sample(window);
      const bool full = std::ssize(rows) >= wanted * window.groups * window.width();
      if (!extent.has_infinity && !full) {
        const uint64_t seed = (part_.first + sample) * layers_.size() + layer;
        append_patches(window, probed.shape, probed.values, wanted, seed, rows);
      }
    }
  }

  Seen observe(const Session& session, size_t index) const {
    Seen seen{std::vector<ValueStats>(probes_.size()), std::vector<std::vector<float>>(layers_.size())};
    size_t first_nan = probes_.size();
    on_sample(samples_, index, [&](const Sample& sample) {
      session.observe(sample, [&](const Probed& probed) {
        const ValueExtent extent = extent_of(probed.values);
        if (extent.has_nan) first_nan = std::min(first_nan, probed.index);
        take(probed, extent, index, seen);
      });
    });
    if (first_nan < probes_.size()) {
      const auto infinite = std::ranges::find_if(seen.values, [](const auto& own) { return !own.infinite_in.empty(); });
      const size_t first_bad = std::min<size_t>(first_nan, infinite - seen.values.begin());
      throw error(
          "{}: the float model turns it into NaN, and '{}' is the first observed tensor that is not finite; "
          "check the preprocessing, or leave the sample out",
          samples_.name(index), probes_[first_bad].name);
    }
    for (ValueStats& own : seen.values) own.moving = MovingRange::of(own.range);
    return seen;
  }

  void add_moments() {
    std::vector<size_t> order(layers_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater(), [&](size_t layer) { return layers_[layer]->products.size(); });
    workers_.for_each("", order.size(), [&](size_t turn) {
      const size_t layer = order[turn];
      std::vector<float> rows;
      for (size_t sample = 0; sample < waiting_.size(); ++sample) {
        const std::vector<float> own = std::move(waiting_[sample][layer]);
        rows.insert(rows.end(), own.begin(), own.end());
        if ((sample + 1) % batch_ != 0 && sample + 1 < waiting_.size()) continue;
        layers_[layer]->add(rows);
        rows.clear();
      }
    });
  }

  const Samples& samples_;
  const Workers& workers_;
  Part part_;
  Stats stats_;
  size_t batch_ = 1;
  std::vector<Probe> probes_;
  std::vector<Moments*> layers_;
  std::vector<std::vector<std::vector<float>>> waiting_;  ///< Patches, by sample of the round and by layer.
};

}  // namespace

std::vector<ValueId> computed_values(const Graph& view, const std::function<bool(const std::string&)>& wanted) {
  std::vector<ValueId> values;
  const auto take = [&](const std::vector<ValueId>& ids) {
    std::ranges::copy_if(ids, std::back_inserter(values),
                         [&](ValueId id) { return id != kNone && wanted(view.values[id].name); });
  };
  for (BodyId body = 0; body < std::ssize(view.bodies); ++body) take(view.feeds(body));
  for (const Node& node : view.nodes) take(node.outputs);
  return values;
}

Stats calibrate(const Graph& view, const Samples& samples, const Needs& needs, const Workers& workers, Device device,
                Part part) {
  return Calibration(view, samples, needs, workers, part).run(view, device);
}

}  // namespace bitwright
