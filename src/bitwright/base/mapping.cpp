#include "bitwright/base/mapping.h"

#include <sys/mman.h>

#include <map>
#include <mutex>

namespace bitwright {
namespace {

struct Mappings {
  std::mutex mutex;
  std::map<const std::byte*, size_t, std::greater<>> sizes;
};

/// Never destroyed, as a tensor may outlive the statics.
Mappings& mappings() {
  static auto* const all = new Mappings;
  return *all;
}

}  // namespace

Bytes map_range(int descriptor, size_t offset, size_t size, std::function<void()> unmapped) {
  void* mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, static_cast<off_t>(offset));
  if (mapped == MAP_FAILED) return {};
  const auto* start = static_cast<const std::byte*>(mapped);
  const auto unmap = [start, size, unmapped = std::move(unmapped)](void* address) {
    {
      const std::scoped_lock lock(mappings().mutex);
      mappings().sizes.erase(start);
    }
    munmap(address, size);
    if (unmapped) unmapped();
  };
  Bytes bytes{{start, size}, {mapped, unmap}};
  const std::scoped_lock lock(mappings().mutex);
  mappings().sizes[start] = size;
  return bytes;
}

std::span<const std::byte> mapping_of(std::span<const std::byte> bytes) {
  const std::scoped_lock lock(mappings().mutex);
  const auto found = mappings().sizes.lower_bound(bytes.data());
  if (bytes.empty() || found == mappings().sizes.end()) return {};
  const std::span whole(found->first, found->second);
  return std::less{}(whole.data() + whole.size(), bytes.data() + bytes.size()) ? std::span<const std::byte>{} : whole;
}

}  // namespace bitwright
