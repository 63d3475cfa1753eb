#include "bitwright/plan/stats.h"

#include "bitwright/base/archive.h"
#include "bitwright/base/hash.h"
#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

constexpr std::string_view kKind = "statistics";
constexpr int kStatsVersion = 1;
constexpr std::string_view kCounts = "counts/";    // every value has this entry
constexpr std::string_view kPatches = "patches/";  // and every layer this one

/// An entry's elements. `size` is their number, where that is fixed.
template <class T>
std::span<const T> entry(const Archive& archive, const std::string& key, int64_t size = -1) {
  const auto found = archive.find(key);
  if (found == archive.end() || (size >= 0 && found->second.size() != size)) throw error("'{}' is damaged", key);
  return found->second.values<T>();
}

void store(Archive& archive, const std::string& name, const ValueStats& stats) {
  const MovingRange& moving = stats.moving;
  archive[std::string(kCounts) + name] = Tensor::list<uint64_t>({stats.count, stats.histogram.first});
  archive["range/" + name] = Tensor::list<float>({stats.range.min, stats.range.max});
  archive["moving/" + name] = Tensor::list<double>({moving.min_sum, moving.max_sum, moving.weight});
  archive["histogram/" + name] = Tensor::list(stats.histogram.counts);
  archive["shape/" + name] = Tensor::list(stats.shape);
  archive["channels/" + name] =
      Tensor::list<int64_t>({stats.channel_axis, static_cast<int64_t>(stats.extremes.samples)});
  std::vector<float> tails;
  for (const Tail& tail : stats.extremes.tails) {
    tails.push_back(tail.count);
    tails.insert(tails.end(), tail.peaks.begin(), tail.peaks.end());
  }
  archive["extremes/" + name] = Tensor::list(std::move(tails));
  const ColumnSummary& columns = stats.columns;
  std::vector<double> summary{static_cast<double>(columns.rows)};
  for (size_t i = 0; i < columns.ranges.size(); ++i) {
    summary.insert(summary.end(), {columns.ranges[i].min, columns.ranges[i].max, columns.sums[i], columns.squares[i]});
  }
  archive["columns/" + name] = Tensor::list(std::move(summary));
  archive["infinite/" + name] = Tensor::list<uint8_t>({stats.infinite_in.begin(), stats.infinite_in.end()});
}

void store(Archive& archive, const std::string& key, Moments moments) {
  archive[std::string(kPatches) + key] =
      Tensor::list<int64_t>({moments.groups, moments.width, static_cast<int64_t>(moments.count)});
  archive["sums/" + key] = Tensor::list(std::move(moments.sums));
  archive["products/" + key] = Tensor::list(std::move(moments.products));
}

Moments load_moments(const Archive& archive, const std::string& key) {
  const auto sizes = entry<int64_t>(archive, std::string(kPatches) + key, 3);
  const int64_t columns = element_count({sizes[0], sizes[1]});
  const auto sums = entry<double>(archive, "sums/" + key, columns);
  const auto products = entry<float>(archive, "products/" + key, element_count({columns, sizes[1] + 1}) / 2);
  if (columns == 0 || !std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); }))
    throw error("the entry of '{}' is damaged", key);
  Moments moments(sizes[0], sizes[1]);
  moments.count = sizes[2];
  std::ranges::copy(sums, moments.sums.begin());
  std::ranges::copy(products, moments.products.begin());
  return moments;
}

void load_channels(const Archive& archive, const std::string& name, ValueStats& stats) {
  constexpr size_t kStride = 1 + Tail::kKept;
  const auto shape = entry<int64_t>(archive, "shape/" + name);
  const auto channels = entry<int64_t>(archive, "channels/" + name, 2);
  const auto tails = entry<float>(archive, "extremes/" + name);
  stats.shape = {shape.begin(), shape.end()};
  element_count(stats.shape);
  stats.channel_axis = static_cast<int>(channels[0]);
  stats.extremes = {std::vector<Tail>(tails.size() / kStride), static_cast<uint64_t>(channels[1])};
  const bool fits = channels[0] >= 0 && channels[0] < std::ssize(shape) && channels[1] > 0 &&
                    tails.size() == 2 * kStride * static_cast<size_t>(shape[channels[0]]);
  if (!tails.empty() && !fits) throw error("the entry of '{}' is damaged", name);
  for (size_t i = 0; i < stats.extremes.tails.size(); ++i) {
    stats.extremes.tails[i].count = tails[i * kStride];
    std::copy_n(&tails[i * kStride + 1], Tail::kKept, stats.extremes.tails[i].peaks.begin());
  }
}

ColumnSummary load_columns(const Archive& archive, const std::string& name) {
  const auto stored = entry<double>(archive, "columns/" + name);
  const auto finite = [](double number) { return std::isfinite(number); };
  if (stored.size() % 4 != 1 || !std::ranges::all_of(stored, finite) || stored[0] < (stored.size() > 1 ? 1 : 0) ||
      stored[0] > 0x1p62) {
    throw error("the entry of '{}' is damaged", name);
  }
  ColumnSummary columns{.rows = static_cast<uint64_t>(stored[0])};
  for (size_t i = 1; i < stored.size(); i += 4) {
    columns.ranges.push_back({static_cast<float>(stored[i]), static_cast<float>(stored[i + 1])});
    columns.sums.push_back(stored[i + 2]);
    columns.squares.push_back(stored[i + 3]);
  }
  return columns;
}

ValueStats load(const Archive& archive, const std::string& name) {
  const auto counts = entry<uint64_t>(archive, std::string(kCounts) + name, 2);
  const auto range = entry<float>(archive, "range/" + name, 2);
  const auto moving = entry<double>(archive, "moving/" + name, 3);
  const auto bins = entry<uint64_t>(archive, "histogram/" + name);
  const auto sample = entry<uint8_t>(archive, "infinite/" + name);
  ValueStats stats{counts[0],
                   {range[0], range[1]},
                   {moving[0], moving[1], moving[2]},
                   {static_cast<uint32_t>(counts[1]), {bins.begin(), bins.end()}},
                   {sample.begin(), sample.end()}};
  load_channels(archive, name, stats);
  stats.columns = load_columns(archive, name);
  const bool seen = stats.range != Range{};
  if (counts[1] > Histogram::kBins || counts[1] + bins.size() > Histogram::kBins ||
      (seen && !(stats.range.finite() && stats.moving.range().finite()))) {
    throw error("the entry of '{}' is damaged", name);
  }
  return stats;
}

}  // namespace

void ValueStats::merge(const ValueStats& later) {
  if (count == 0) {
    shape = later.shape;
    channel_axis = later.channel_axis;
  }
  // Extremes of only some of the samples would pass for those of all.
  const bool partial = count > 0 && later.count > 0 && (extremes.samples == 0 || later.extremes.samples == 0);
  extremes.merge(later.extremes);
  if (partial) extremes.tails.clear();
  columns.merge(later.columns);
  count += later.count;
  range = range.hull(later.range);
  moving.merge(later.moving);
  histogram.merge(later.histogram);
  if (infinite_in.empty()) infinite_in = later.infinite_in;
}

void Stats::merge(const Stats& later) {
  samples += later.samples;
  for (const auto& [name, stats] : later.values) values[name].merge(stats);
  for (const auto& [key, moments] : later.patches) patches[key].merge(moments);
}

uint64_t fingerprint(const Graph& graph) {
  uint64_t hash = 0;
  for (const Node& node : graph.nodes) {
    hash = hashed(hash, std::as_bytes(std::span(node.op)));
    for (const ValueId input : node.inputs) {
      const Tensor* data = graph.constant(input);
      if (data == nullptr) continue;
      hash = hashed(hash, data->bytes().view);
      set_aside(*data);
    }
    for (const auto& [key, attribute] : node.attributes) {
      if (const auto* data = std::get_if<Tensor>(&attribute)) hash = hashed(hash, data->bytes().view);
      if (const auto* sizes = std::get_if<Shape>(&attribute)) hash = hashed(hash, std::as_bytes(std::span(*sizes)));
      if (const auto* number = std::get_if<int64_t>(&attribute))
        hash = hashed(hash, std::as_bytes(std::span(number, 1)));
      if (const auto* real = std::get_if<float>(&attribute)) hash = hashed(hash, std::as_bytes(std::span(real, 1)));
    }
  }
  return hash;
}

void write_stats(const Stats& stats, const Path& path) {
  Archive archive{{"model", Tensor::scalar(stats.model)}, {"samples", Tensor::scalar(stats.samples)}};
  for (const auto& [name, own] : stats.values) store(archive, name, own);
  for (const auto& [key, own] : stats.patches) store(archive, key, own);
  write_archive(archive, kKind, kStatsVersion, path);
}

Stats read_stats(const Path& path) {
  const Bytes bytes = map_file(path);
  try {
    const Archive archive = parse_archive(bytes, kKind, kStatsVersion);
    Stats stats{entry<uint64_t>(archive, "model", 1)[0], entry<uint64_t>(archive, "samples", 1)[0]};
    for (const auto& [key, tensor] : archive) {
      if (key.starts_with(kPatches)) {
        const std::string own = key.substr(kPatches.size());
        stats.patches[own] = load_moments(archive, own);
      }
      if (!key.starts_with(kCounts)) continue;
      const std::string name = key.substr(kCounts.size());
      stats.values[name] = load(archive, name);
    }
    return stats;
  } catch (const Error& failure) {
    throw error("{}: {}; write it with `bitwright calibrate`", path.string(), failure.what());
  }
}

}  // namespace bitwright
