#include "bitwright/algorithms/training_state.h"

#include <cmath>

#include "bitwright/data/arrays.h"

namespace bitwright {
namespace {

constexpr std::string_view kKind = "checkpoint";
constexpr int kVersion = 1;
constexpr int64_t kFigures = 5;  // per epoch; NaN where it has none

Archive under(const Archive& archive, const std::string& prefix) {
  Archive part;
  for (const auto& [key, tensor] : archive) {
    if (key.starts_with(prefix)) part[key.substr(prefix.size())] = tensor;
  }
  return part;
}

TrainingState parse(const Archive& archive) {
  const auto entry = [&](const std::string& key) { return archive.contains(key) ? archive.at(key) : Tensor{}; };
  const Tensor figures = entry("epochs");
  const Tensor best = entry("best_epoch");
  if (figures.rank() != 2 || figures.shape()[1] != kFigures || best.size() != 1 ||
      std::cmp_greater_equal(best.values<uint64_t>()[0], figures.shape()[0])) {
    throw error("the checkpoint is damaged; train again without --resume");
  }
  TrainingState state{.best_epoch = best.values<uint64_t>()[0]};
  const auto known = [](double figure) { return std::isnan(figure) ? std::nullopt : std::optional(figure); };
  for (auto row = figures.values<double>(); !row.empty(); row = row.subspan(kFigures)) {
    state.epochs.push_back({state.epochs.size(), known(row[0]), row[1], row[2], known(row[3]), known(row[4])});
  }
  for (const auto& [key, hash] : under(archive, "origin/")) {
    if (hash.size() == 1) state.origin[key] = hash.values<uint64_t>()[0];
  }
  state.latest = under(archive, "latest/");
  state.best = state.best_epoch + 1 == state.epochs.size() ? state.latest : under(archive, "best/");
  return state;
}

}  // namespace

void write_checkpoint(const TrainingState& state, const Path& path) {
  std::vector<double> figures;
  for (const Epoch& own : state.epochs) {
    figures.insert(figures.end(), {own.loss.value_or(NAN), own.held_out_loss, own.snr_db, own.flips.value_or(NAN),
                                   own.accuracy.value_or(NAN)});
  }
  Archive archive{{"epochs", Tensor({std::ssize(state.epochs), kFigures}, std::move(figures))},
                  {"best_epoch", Tensor::scalar<uint64_t>(state.best_epoch)}};
  for (const auto& [key, hash] : state.origin) archive["origin/" + key] = Tensor::scalar(hash);
  for (const auto& [key, tensor] : state.latest) archive["latest/" + key] = tensor;
  if (state.best_epoch + 1 != state.epochs.size()) {
    for (const auto& [key, tensor] : state.best) archive["best/" + key] = tensor;
  }
  write_archive(archive, kKind, kVersion, path);
}

TrainingState read_checkpoint(const Path& path, const Origin& origin) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    throw error("{}: there is no checkpoint to resume from; train without --resume", path.string());
  }
  const Bytes bytes = map_file(path);
  TrainingState state = at_place(path, [&] { return parse(parse_archive(bytes, kKind, kVersion)); });
  std::vector<std::string> differences;
  for (const auto& [words, hash] : origin) {
    const auto own = state.origin.find(words);
    if (own != state.origin.end() && own->second != hash) differences.push_back(words);
  }
  if (differences.empty()) return state;
  throw error("{} was made with {}; resume with the same, or train without --resume", path.string(),
              join_some(differences));
}

}  // namespace bitwright
