#include "bitwright/data/spool.h"

namespace bitwright {

// A record lists, as 64-bit words, where each tensor starts, its type, its rank and its sizes.
void Spool::add(const Sample& sample) {
  std::vector<int64_t> words;
  for (const Tensor& tensor : sample) {
    words.insert(words.end(), {static_cast<int64_t>(file_.size()), static_cast<int64_t>(tensor.dtype())});
    words.push_back(tensor.rank());
    words.insert(words.end(), tensor.shape().begin(), tensor.shape().end());
    file_.append(tensor.bytes().view);
  }
  records_.emplace_back(file_.size(), words.size());
  file_.append(std::as_bytes(std::span(words)));
}

Sample Spool::read(size_t index) const {
  const auto [start, length] = records_.at(index);
  const Tensor record(DType::Int64, {length}, file_.read(start, length * sizeof(int64_t)));
  Sample sample;
  for (auto words = record.values<int64_t>(); !words.empty(); words = words.subspan(3 + words[2])) {
    const auto dtype = static_cast<DType>(words[1]);
    const Shape shape(words.begin() + 3, words.begin() + 3 + words[2]);
    sample.emplace_back(dtype, shape, file_.read(words[0], byte_count(dtype, shape)));
  }
  return sample;
}

}  // namespace bitwright
