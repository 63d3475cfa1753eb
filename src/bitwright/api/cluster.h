// Other machines, as far as bitwright needs them. The Python package supplies Ray, which does all the scheduling.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "bitwright/base/tensor.h"
#include "bitwright/base/workers.h"

namespace bitwright {

/// Parcels are those of base/parcel.h.
class Cluster {
 public:
  /// A parcel that the cluster holds, or that a task will give. Letting go of it frees the parcel, or cancels the task.
  using Ticket = std::shared_ptr<const void>;

  Cluster() = default;
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  virtual ~Cluster() = default;

  /// How many tasks can run at once.
  virtual size_t slots() const = 0;
  virtual Ticket store(const std::vector<Bytes>& parcel) const = 0;
  /// Has some worker call serve() on these parcels, and another if that one dies.
  virtual Ticket start(const std::vector<Ticket>& parcels) const = 0;
  /// Waits a moment for a task's result. Throws what serve() threw.
  virtual std::optional<std::vector<Bytes>> result(const Ticket& task) const = 0;
};

/// What a worker does.
std::vector<Bytes> serve(const std::vector<std::vector<Bytes>>& parcels, const Workers& workers);

}  // namespace bitwright
