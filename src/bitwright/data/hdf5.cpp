#include "bitwright/data/hdf5.h"

#include <atomic>

#include "bitwright/data/array_samples.h"
#include "bitwright/data/raw_samples.h"

namespace bitwright {
namespace {

std::atomic<Hdf5Opener> open_hdf5;

Sample sample_of(const Hdf5File& file, size_t index, const std::vector<Value>& inputs) {
  const std::vector<Tensor> datasets = file.read(index);
  if (datasets.size() != inputs.size()) {
    throw error("it has {}, but the model has {}; give one for each", counted(datasets.size(), "dataset"),
                counted(inputs.size(), "input"));
  }
  Sample sample;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Sample one = file.raw ? raw_sample(datasets[i].bytes(), {inputs[i]})
                                : one_sample(arrays_in(NamedArrays{{"", datasets[i]}}), {inputs[i]});
    sample.push_back(one.at(0));
  }
  return sample;
}

}  // namespace

void set_hdf5_opener(Hdf5Opener opener) { open_hdf5 = opener; }

Samples hdf5_samples(const Path& path, const std::vector<Value>& inputs) {
  const Hdf5Opener open = open_hdf5;
  if (open == nullptr) {
    throw error("{}: reading HDF5 needs the Python package of bitwright, with h5py; use that, or save the data as .npz",
                path.string());
  }
  const Hdf5File file = at_place(path, [&] { return open(path); });
  if (file.count == 0) throw error("{}: its group /value holds no samples; save it again", path.string());
  Samples samples{.count = file.count};
  samples.name = [path](size_t i) { return fmt::format("{}[{}]", path.string(), i); };
  samples.read = [file, inputs, name = samples.name](size_t i) {
    return at_place(name(i), [&] { return sample_of(file, i, inputs); });
  };
  return samples;
}

}  // namespace bitwright
