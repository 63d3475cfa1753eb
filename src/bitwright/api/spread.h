// Work for the job's cluster: tasks whose results come in order, and samples in shards. Not installed.
#pragma once

#include "bitwright/api/cluster.h"
#include "bitwright/api/job.h"
#include "bitwright/base/parcel.h"
#include "bitwright/numerics/moments.h"

namespace bitwright {

template <>
constexpr size_t field_count<Moments>() {
  return 5;
}

/// The first parcel of every task. Those after it are `shared`, and then the task's own.
enum class Work : uint8_t { Shard, Trial };

using Tickets = std::vector<Cluster::Ticket>;

/// Runs `count` tasks, each on `shared` and on `own(i)`, and hands their results to `take` in order. At most two for
/// each of the cluster's slots are under way, so the memory does not grow with `count`.
void spread(const Job& job, Work work, const Tickets& shared, size_t count, const std::function<Parcel(size_t)>& own,
            const std::function<void(size_t, const Parcel&)>& take);

/// Consecutive samples, as they were read.
struct Shard {
  size_t first = 0;
  std::vector<std::string> names;
  std::vector<Sample> samples;
};

/// Where the shards end depends on the samples alone, so every cluster adds up the same sums.
class Shards {
 public:
  Shards(const Samples& samples, const Workers& workers);

  size_t count() const { return (samples_.count + length_ - 1) / length_; }
  Parcel read(size_t index) const;

 private:
  const Samples& samples_;
  const Workers& workers_;
  size_t length_ = 1;
};

/// The samples of these shards, one after another.
Samples samples_in(std::span<const Parcel> shards);

}  // namespace bitwright
