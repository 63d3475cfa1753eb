#include "bitwright/api/spread.h"

#include <deque>

#include "bitwright/api/calibration.h"
#include "bitwright/api/trials.h"

namespace bitwright {

void spread(const Job& job, Work work, const Tickets& shared, size_t count, const std::function<Parcel(size_t)>& own,
            const std::function<void(size_t, const Parcel&)>& take) {
  const Cluster& cluster = *job.cluster;
  const std::string_view label = work == Work::Shard ? "calibrating on Ray" : "trying mixes on Ray";
  Tickets parcels{cluster.store(pack(work))};
  parcels.insert(parcels.end(), shared.begin(), shared.end());
  parcels.emplace_back();
  const size_t window = 2 * cluster.slots();
  std::deque<Cluster::Ticket> tasks;
  for (size_t done = 0; done < count;) {
    job.workers.report(label, done, count);
    if (const size_t next = done + tasks.size(); next < count && tasks.size() < window) {
      parcels.back() = cluster.store(own(next));
      tasks.push_back(cluster.start(parcels));
    } else if (const std::optional<Parcel> result = cluster.result(tasks.front())) {
      tasks.pop_front();
      take(done++, *result);
    }
  }
  job.workers.report(label, count, count);
}

Parcel serve(const std::vector<Parcel>& parcels, const Workers& workers) {
  const std::span<const Parcel> rest = std::span(parcels).subspan(1);
  return unpack<Work>(parcels.at(0)) == Work::Shard ? serve_shard(rest, workers) : serve_trial(rest, workers);
}

Shards::Shards(const Samples& samples, const Workers& workers) : samples_(samples), workers_(workers) {
  // Each shard costs a session, and a copy of the statistics on the way back.
  constexpr size_t kShortest = 16;
  constexpr size_t kEnoughShards = 64;
  constexpr size_t kMostBytes = size_t{64} << 20U;
  constexpr size_t kOverhead = 256;  // of a sample, in bytes
  if (samples.count == 0) return;
  size_t bytes = kOverhead;
  for (const Tensor& input : samples.read(0)) bytes += input.bytes().view.size();
  length_ = std::clamp<size_t>(kMostBytes / bytes, 1, std::max(kShortest, samples.count / kEnoughShards));
}

Parcel Shards::read(size_t index) const {
  const size_t first = index * length_;
  const size_t length = std::min(length_, samples_.count - first);
  Shard shard{first, std::vector<std::string>(length), std::vector<Sample>(length)};
  workers_.for_each("", length, [&](size_t i) {
    shard.names[i] = samples_.name(first + i);
    shard.samples[i] = samples_.read(first + i);
  });
  return pack(shard);
}

Samples samples_in(std::span<const Parcel> shards) {
  const auto all = std::make_shared<Shard>();
  for (const Parcel& parcel : shards) {
    Shard shard = unpack<Shard>(parcel);
    std::ranges::move(shard.names, std::back_inserter(all->names));
    std::ranges::move(shard.samples, std::back_inserter(all->samples));
  }
  return {.count = all->samples.size(),
          .read = [all](size_t index) { return all->samples.at(index); },
          .name = [all](size_t index) { return all->names.at(index); }};
}

}  // namespace bitwright
