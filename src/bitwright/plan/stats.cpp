#include "bitwright/plan/stats.h"

#include <cstring>

#include "bitwright/base/archive.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

constexpr std::string_view kKind = "statistics";
constexpr int kVersion = 1;
constexpr std::string_view kCounts = "counts/";  // every value has this entry

uint64_t hashed(uint64_t hash, std::span<const std::byte> bytes) {
  for (size_t i = 0; i < bytes.size(); i += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[i], std::min(sizeof word, bytes.size() - i));
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 32U;
  }
  return hash;
}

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
  archive["infinite/" + name] = Tensor::list<uint8_t>({stats.infinite_in.begin(), stats.infinite_in.end()});
}

ValueStats load(const Archive& archive, const std::string& name) {
  const auto counts = entry<uint64_t>(archive, std::string(kCounts) + name, 2);
  const auto range = entry<float>(archive, "range/" + name, 2);
  const auto moving = entry<double>(archive, "moving/" + name, 3);
  const auto bins = entry<uint64_t>(archive, "histogram/" + name);
  const auto sample = entry<uint8_t>(archive, "infinite/" + name);
  const ValueStats stats{counts[0],
                         {range[0], range[1]},
                         {moving[0], moving[1], moving[2]},
                         {static_cast<uint32_t>(counts[1]), {bins.begin(), bins.end()}},
                         {sample.begin(), sample.end()}};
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
  extremes.merge(later.extremes);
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
      if (const Tensor* data = graph.constant(input)) hash = hashed(hash, data->bytes().view);
    }
    for (const auto& [key, attribute] : node.attributes) {
      if (const auto* data = std::get_if<Tensor>(&attribute)) hash = hashed(hash, data->bytes().view);
    }
  }
  return hash;
}

void write_stats(const Stats& stats, const Path& path) {
  Archive archive{{"model", Tensor::scalar(stats.model)}, {"samples", Tensor::scalar(stats.samples)}};
  for (const auto& [name, own] : stats.values) store(archive, name, own);
  write_archive(archive, kKind, kVersion, path);
}

Stats read_stats(const Path& path) {
  const Bytes bytes = map_file(path);
  try {
    const Archive archive = parse_archive(bytes, kKind, kVersion);
    Stats stats{entry<uint64_t>(archive, "model", 1)[0], entry<uint64_t>(archive, "samples", 1)[0]};
    for (const auto& [key, tensor] : archive) {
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
