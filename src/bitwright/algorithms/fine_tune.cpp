#include "bitwright/algorithms/fine_tune.h"

#include <cmath>

#include "bitwright/algorithms/fidelity.h"
#include "bitwright/base/random.h"
#include "bitwright/base/text.h"
#include "bitwright/numerics/finite.h"

namespace bitwright {
namespace {

/// The other rates, for a rate of one code.
constexpr float kScaleRate = 0.2F;
constexpr float kBiasRate = 20;
/// Their steps disturb the outputs whatever the width of the codes, so they shrink for a start with a higher SNR than
/// this.
constexpr double kCoarseDb = 20;
/// Without a push, a code whose best value lies between two integers would keep jumping from one to the other.
constexpr float kLastPush = 0.1F;

Rates rates_at(double progress, float peak, double first_db) {
  const float rate = peak * rate_share(progress);
  const float gentle = rate * static_cast<float>(std::min(std::pow(10, (kCoarseDb - first_db) / 20), 1.0));
  return {.codes = rate,
          .scales = gentle * kScaleRate,
          .biases = gentle * kBiasRate,
          .push = rate * kLastPush * static_cast<float>(progress)};
}

class Trainer {
 public:
  Trainer(Student& student, const Lesson& lesson, const Course& course, const Workers& workers)
      : student_(student), lesson_(lesson), course_(course), workers_(workers), parts_(student.parts().size()) {
    workers.for_each("", parts_.size(), [&](size_t part) { parts_[part] = student.value(part); });
  }

  /// The mean loss. It is not finite if the epoch had to stop.
  double train(size_t epoch, double first_db) {
    const size_t count = course_.training.count;
    const size_t steps = (count + course_.batch_size - 1) / course_.batch_size;
    const std::vector<size_t> order = Random(Random(course_.seed).next() + epoch).permutation(count);
    double sum = 0;
    for (size_t step = 0; step < steps && std::isfinite(sum); ++step) {
      const size_t first = step * course_.batch_size;
      const size_t end = std::min(first + course_.batch_size, count);
      const double done = static_cast<double>((epoch - 1) * steps + step) + 0.5;
      sum += learn(std::span(order).subspan(first, end - first),
                   rates_at(done / static_cast<double>(course_.epochs * steps), course_.learning_rate, first_db));
      const double loss = sum / static_cast<double>(end);
      workers_.report(fmt::format("Epoch {} of {}, loss {:.4f}", epoch, course_.epochs, loss),
                      std::isfinite(loss) ? end : count, count);
    }
    return sum / static_cast<double>(count);
  }

  Epoch examine(size_t number) const {
    const Samples& samples = course_.held_out;
    std::vector<Fidelity> outputs;
    double loss = 0;
    size_t right = 0;
    workers_.for_each_then("Checking", samples.count, [&](size_t index) {
      return [&, trial = lesson_.trial(samples, index, parts_)] {
        loss += trial.loss;
        right += trial.right;
        outputs.resize(trial.found.size());
        for (size_t i = 0; i < outputs.size(); ++i) outputs[i].add(trial.expected[i], trial.found[i]);
      };
    });
    const auto count = static_cast<double>(samples.count);
    Epoch epoch{.number = number, .held_out_loss = loss / count, .snr_db = kIdenticalDb};
    for (const Fidelity& output : outputs) {
      const OutputReport own = output.report();
      if (own.has_signal) epoch.snr_db = std::min(epoch.snr_db, own.snr_db);
      if (!epoch.flips) epoch.flips = own.flips;
    }
    if (course_.labelled) {
      epoch.accuracy = 100 * static_cast<double>(right) / count / course_.labelled->labels.answers().count;
    }
    return epoch;
  }

 private:
  /// One step. Returns the batch's summed loss, or NaN without a step if a gradient is not finite.
  double learn(std::span<const size_t> batch, const Rates& rates) {
    std::vector<std::span<const size_t>> stacks;
    for (auto rest = batch; !rest.empty(); rest = rest.subspan(stacks.back().size())) {
      stacks.push_back(rest.first(rest.size() >= lesson_.stack_size() ? lesson_.stack_size() : 1));
    }
    double loss = 0;
    std::vector<std::vector<float>> means(parts_.size());
    const float weight = 1 / static_cast<float>(course_.batch_size);
    workers_.for_each_then("", stacks.size(), [&](size_t index) {
      return [&, own = lesson_.gradients(course_.training, stacks[index], parts_)] {
        loss += own.outputs[0].values<float>()[0];
        for (size_t part = 0; part < means.size(); ++part) {
          if (!own.gradients[part]) continue;
          const std::span<const float> gradient = own.gradients[part].values<float>();
          means[part].resize(gradient.size());
          for (size_t i = 0; i < gradient.size(); ++i) means[part][i] += weight * gradient[i];
        }
      };
    });
    if (std::ranges::all_of(means, &std::vector<float>::empty)) {
      throw error("no gradient reaches a quantized layer; cut the model earlier with --outputs ({})",
                  join_some(lesson_.stops()));
    }
    const auto is_finite = [](const std::vector<float>& mean) {
      return all_finite(training::borrowed({std::ssize(mean)}, mean));
    };
    if (!std::isfinite(loss) || !std::ranges::all_of(means, is_finite)) return NAN;
    workers_.for_each("", parts_.size(), [&](size_t part) {
      if (means[part].empty()) return;
      student_.learn(part, Tensor(parts_[part].shape(), std::move(means[part])), rates);
      parts_[part] = student_.value(part);
    });
    return loss;
  }

  Student& student_;
  const Lesson& lesson_;
  const Course& course_;
  const Workers& workers_;
  std::vector<Tensor> parts_;
};

}  // namespace

Candidate fine_tune(Candidate start, const Format& format, const Course& course, TrainingState state,
                    const Workers& workers, Report& report) {
  Student student(start, format);
  if (student.parts().empty()) throw error("no layer is quantized, so there is nothing to train");
  const Lesson lesson(format.to_onnx(start.exact), student, course.labelled ? &*course.labelled : nullptr,
                      course.training, course.same_shapes, workers);
  std::ranges::copy(lesson.stops(), std::back_inserter(report.warnings));
  if (!state.latest.empty()) student.restore(state.latest);

  Trainer trainer(student, lesson, course, workers);
  if (state.epochs.empty()) state.epochs.push_back(trainer.examine(0));
  if (course.on_epoch) course.on_epoch(state.epochs.back());
  bool finite = std::isfinite(state.epochs[0].held_out_loss);
  while (finite && state.epochs.size() <= course.epochs) {
    const double loss = trainer.train(state.epochs.size(), state.epochs[0].snr_db);
    Epoch epoch = std::isfinite(loss) ? trainer.examine(state.epochs.size()) : Epoch{.held_out_loss = NAN};
    finite = std::isfinite(epoch.held_out_loss);
    if (!finite) break;
    epoch.loss = loss;
    state.epochs.push_back(epoch);
    state.latest = student.state();
    if (epoch.held_out_loss < state.epochs[state.best_epoch].held_out_loss) {
      state.best_epoch = epoch.number;
      state.best = state.latest;
    }
    if (!course.checkpoint.empty()) write_checkpoint(state, course.checkpoint);
    if (course.on_epoch) course.on_epoch(epoch);
  }

  report.training = {course.training.count, state.best_epoch, state.epochs};
  if (!std::isfinite(state.epochs[0].held_out_loss)) {
    report.warnings.insert(report.warnings.begin(),
                           "nothing was trained, as the loss is NaN or infinite from the start; an output is not "
                           "finite, so cut the model before it with --outputs");
  } else if (!finite) {
    report.warnings.insert(report.warnings.begin(),
                           fmt::format("training stopped in epoch {}, as the loss or its gradient turned NaN or "
                                       "infinite; this is epoch {}, the best until then. Try a lower --learning-rate",
                                       state.epochs.size(), state.best_epoch));
  } else if (state.best_epoch == 0) {
    report.notes.emplace_back("no epoch did better on the held-out samples, so this is the model before training");
  }
  if (state.best_epoch == 0) return start;
  student.restore(state.best);
  return student.result();
}

}  // namespace bitwright
