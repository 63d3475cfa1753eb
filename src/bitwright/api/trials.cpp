#include "bitwright/api/trials.h"

#include "bitwright/api/model_folder.h"
#include "bitwright/api/options.h"
#include "bitwright/api/spread.h"

namespace bitwright {
namespace {

/// A set of samples, whose shards follow the TrialOrder.
struct Sent {
  size_t first_shard = 0;
  size_t shards = 0;
  std::vector<Feedback> feedback;
};

struct SentLabels {
  std::string output;
  Answers answers;
  Tensor values;  ///< In the order of the samples that judge.
};

/// All that a Job, a Mixer and an Examiner are made of. It names no file that a worker must have.
struct TrialOrder {
  std::vector<std::vector<std::string>> recipe;  ///< By option.
  std::string range_table;                       ///< The content of the recipe's.
  Device device = Device::Cpu;
  std::string name;
  std::string suffix;  ///< Of the format.
  StoredModel stored;
  std::optional<ModelFolder> folder;
  Target target;
  std::string precision;
  Planned draft;
  Sent calibration;
  Sent evaluation;
  Sent judging;
  bool fitted = false;  ///< The examiner also has the samples that calibrate.
  std::optional<SentLabels> labels;
  double least_slice_db = 0;
};

SentLabels labels_to_send(const LabelledOutput& labelled, const Samples& samples) {
  std::vector<int64_t> values;
  for (size_t i = 0; i < samples.count; ++i) {
    std::ranges::copy(labelled.labels.of(samples.name(i)), std::back_inserter(values));
  }
  return {labelled.output, labelled.labels.answers(), Tensor::list(std::move(values))};
}

Job job_of(TrialOrder& order, const Workers& workers, const TemporaryFolder& folder) {
  Job job{.workers = workers, .target = std::move(order.target), .device = order.device};
  for (size_t i = 0; i < options().size(); ++i) {
    for (const std::string& value : order.recipe.at(i)) set_option(job.recipe, options()[i], value);
  }
  if (!job.recipe.range_table.empty()) {
    job.recipe.range_table = folder / Path(job.recipe.range_table).filename();
    write_text(job.recipe.range_table, order.range_table);
  }
  job.model = {order.name, format_by_suffix("model" + order.suffix), std::move(order.stored)};
  job.model.stored.files.clear();
  if (order.folder) job.model.folder = std::make_shared<const ModelFolder>(*order.folder);
  job.report.precision = order.precision;
  return job;
}

}  // namespace

ClusterTrials::ClusterTrials(const Job& job, const Mixer& mixer, const Examiner& examiner) : job_(job) {
  const auto send = [&](const Samples& samples) {
    const Shards shards(samples, job.workers);
    const Sent sent{shared_.size(), shards.count(), samples.feedback};
    for (size_t i = 0; i < shards.count(); ++i) shared_.push_back(job.cluster->store(shards.read(i)));
    return sent;
  };
  const Examiner::Terms& terms = examiner.terms();
  TrialOrder order{.device = job.device,
                   .name = job.model.name,
                   .suffix = job.format().suffix,
                   .stored = job.model.stored,
                   .target = job.target,
                   .precision = job.report.precision,
                   .draft = mixer.draft(),
                   .calibration = send(mixer.samples().calibration()),
                   .evaluation = send(mixer.samples().for_refining(job).evaluation()),
                   .judging = send(terms.samples),
                   .fitted = terms.fitted.count > 0,
                   .least_slice_db = terms.least_slice_db};
  for (const Option& option : options()) order.recipe.push_back(option_values(job.recipe, option));
  if (!job.recipe.range_table.empty()) order.range_table = as_text(map_file(job.recipe.range_table));
  if (job.model.folder) order.folder = *job.model.folder;
  if (terms.scoring.labelled && job.recipe.max_drop)
    order.labels = labels_to_send(*terms.scoring.labelled, terms.samples);
  shared_.insert(shared_.begin(), job.cluster->store(pack(order)));
}

std::vector<Standing> ClusterTrials::examine(const std::vector<Mix>& mixes) const {
  std::vector<Standing> standings;
  spread(
      job_, Work::Trial, shared_, mixes.size(), [&](size_t index) { return pack(mixes[index]); },
      [&](size_t, const Parcel& result) { standings.push_back(unpack<Standing>(result)); });
  return standings;
}

Parcel serve_trial(std::span<const Parcel> parcels, const Workers& workers) {
  auto order = unpack<TrialOrder>(parcels.front());
  const auto received = [&](const Sent& sent) {
    Samples samples = samples_in(parcels.subspan(1 + sent.first_shard, sent.shards));
    samples.feedback = sent.feedback;
    return samples;
  };
  const TemporaryFolder folder;
  Job job = job_of(order, workers, folder);
  const SampleSplit samples = SampleSplit::of_parts(job, received(order.calibration), received(order.evaluation));
  const Graph lowered = Mixer(job, samples, std::move(order.draft)).build_last(unpack<Mix>(parcels.back()), {}).lowered;

  const Samples judging = received(order.judging);
  Scoring scoring;
  if (const auto& labels = order.labels) {
    scoring.labelled = {labels->output,
                        Labels(NamedArrays{{"labels", labels->values}}, judging, labels->answers, job.workers)};
  }
  const Examiner examiner(job, scoring, judging, order.fitted ? samples.calibration() : Samples{},
                          order.least_slice_db);
  return pack(examiner.examine(lowered));
}

}  // namespace bitwright
