#include "bitwright/data/array_samples.h"

#include <memory>
#include <utility>

#include "bitwright/data/binding.h"
#include "bitwright/data/conform.h"
#include "bitwright/data/spool.h"

namespace bitwright {
namespace {

/// Bound arrays, open for reading.
class Feeds {
 public:
  Feeds(Binding binding, std::vector<Value> inputs, const Workers& workers)
      : binding_(std::move(binding)), inputs_(std::move(inputs)) {
    for (const Feed& feed : binding_.feeds) readers_.push_back(feed.array.open(workers));
  }

  Sample read(size_t index) const {
    Sample sample;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Feed& feed = binding_.feeds[i];
      const size_t size = byte_count(feed.array.dtype, feed.shape);
      const Tensor stored(feed.array.dtype, feed.shape, readers_[i](feed.shared ? 0 : index * size, size));
      sample.push_back(conform(stored, inputs_[i]));
    }
    return sample;
  }

 private:
  Binding binding_;
  std::vector<Value> inputs_;
  std::vector<ByteReader> readers_;
};

std::string streamed_name(size_t index) { return fmt::format("sample {}", index); }

}  // namespace

Samples stacked_samples(const std::string& place, const std::vector<Array>& arrays, const std::vector<Value>& inputs,
                        const Workers& workers) {
  const Binding binding = at_place(place, [&] { return bind_arrays(arrays, inputs, Holding::Stack); });
  if (binding.count == 0) {
    throw error("{}: it holds no samples: the model takes {} at a time, and there are {}; give more", place,
                counted(binding.batch, "row"), binding.left_over);
  }
  const auto feeds = at_place(place, [&] { return std::make_shared<const Feeds>(binding, inputs, workers); });

  Samples samples{.count = binding.count};
  samples.name = [place, batch = binding.batch](size_t i) {
    return batch == 1 ? fmt::format("{}[{}]", place, i) : fmt::format("{}[{}:{}]", place, i * batch, (i + 1) * batch);
  };
  samples.read = [feeds, name = samples.name](size_t i) { return at_place(name(i), [&] { return feeds->read(i); }); };
  if (binding.left_over > 0) {
    samples.warnings.push_back(left_over_warning(place, binding.left_over, "row", binding.batch));
  }
  return samples;
}

Sample one_sample(const std::vector<Array>& arrays, const std::vector<Value>& inputs) {
  return Feeds(bind_arrays(arrays, inputs, Holding::OneSample), inputs, Workers(1)).read(0);
}

Samples file_samples(std::vector<std::string> files, const std::vector<Value>& inputs) {
  Samples samples{.count = files.size()};
  samples.name = [names = std::make_shared<const std::vector<std::string>>(std::move(files))](size_t i) {
    return names->at(i);
  };
  samples.read = [inputs, name = samples.name](size_t i) {
    const std::string file = name(i);
    return at_place(file, [&] { return one_sample(arrays_in(Path(file)), inputs); });
  };
  return samples;
}

Samples spooled_samples(const DataStream& stream, const std::vector<Value>& inputs, const Workers& workers) {
  constexpr std::string_view kTask = "Reading data";
  const auto spool = std::make_shared<Spool>();
  int64_t left_over = 0;
  int64_t batch = 1;
  for (size_t index = 0; const std::optional<NamedArrays> item = stream(); ++index) {
    const std::string place = fmt::format("item {} of the data", index);
    const Binding binding =
        at_place(place, [&] { return bind_arrays(arrays_in(*item), inputs, Holding::SampleOrBatch); });
    const Feeds feeds(binding, inputs, workers);
    for (size_t i = 0; i < binding.count; ++i) {
      at_place(fmt::format("{} ({})", streamed_name(spool->size()), place), [&] { spool->add(feeds.read(i)); });
    }
    left_over += binding.left_over;
    batch = std::max(batch, binding.batch);
    workers.report(kTask, spool->size(), 0);
  }
  if (spool->size() == 0) {
    if (left_over > 0) throw error("no item of the data fills the model's batch of {}; give batches that do", batch);
    throw error("the data gave no samples; a generator can be read only once, so pass a fresh one");
  }
  workers.report(kTask, spool->size(), spool->size());

  Samples samples{.count = spool->size(), .read = [spool](size_t i) { return spool->read(i); }, .name = streamed_name};
  if (left_over > 0) samples.warnings.push_back(left_over_warning("data", left_over, "row", batch));
  return samples;
}

}  // namespace bitwright
