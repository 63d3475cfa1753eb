#include "bitwright/api/calibration.h"

#include "bitwright/algorithms/calibrate.h"
#include "bitwright/api/spread.h"

namespace bitwright {
namespace {

/// What all shards share.
struct ShardOrder {
  Graph view;
  Needs needs;
  size_t total = 0;
  Device device = Device::Cpu;
};

}  // namespace

Stats calibrate(const Job& job, const Graph& view, const Samples& samples, const Needs& needs) {
  if (!job.cluster || samples.count == 0) return calibrate(view, samples, needs, job.workers, job.device);
  const Shards shards(samples, job.workers);
  Stats stats;
  spread(
      job, Work::Shard, {job.cluster->store(pack(ShardOrder{view, needs, samples.count, job.device}))}, shards.count(),
      [&](size_t index) { return shards.read(index); },
      [&](size_t, const Parcel& result) { stats.merge(unpack<Stats>(result)); });
  return stats;
}

Parcel serve_shard(std::span<const Parcel> parcels, const Workers& workers) {
  const auto order = unpack<ShardOrder>(parcels.front());
  const Part part{unpack<Shard>(parcels.back()).first, order.total};
  return pack(calibrate(order.view, samples_in(parcels.last(1)), order.needs, workers, order.device, part));
}

}  // namespace bitwright
