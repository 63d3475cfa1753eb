#include "bitwright/cli/cli.h"

#include <cerrno>
#include <cstdio>
#include <new>
#include <system_error>

#include "bitwright/api/commands.h"
#include "bitwright/api/models.h"
#include "bitwright/api/remarks.h"
#include "bitwright/base/files.h"
#include "bitwright/base/text.h"
#include "bitwright/cli/arguments.h"
#include "bitwright/cli/one_programs.h"
#include "bitwright/cli/output_paths.h"
#include "bitwright/cli/progress_bar.h"
#include "bitwright/cli/stop_signals.h"
#include "bitwright/report/layout.h"

namespace bitwright {
namespace {

using Command = Invocation::Command;

void print(const Invocation& call, const std::string& text) {
  if (call.quiet) return;
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw error("cannot write to standard output ({})", std::generic_category().message(errno));
  }
}

void print(const Invocation& call, const Remarks& remarks) {
  for (const std::string& note : remarks.notes) print(call, fmt::format("Note: {}\n", printable(note)));
  for (const std::string& warning : remarks.warnings) print(call, fmt::format("Warning: {}\n", printable(warning)));
}

int complain(std::string_view message, Error::Kind kind) {
  static_cast<void>(std::fputs(fmt::format("bitwright: {}\n", printable(message)).c_str(), stderr));
  return static_cast<int>(kind);
}

Model model_of(const Invocation& call) { return {call.model, call.params}; }

Data data_at(const std::string& path) { return path.empty() ? Data() : Data(Path(path)); }

/// Pass it as a temporary, so that its bar is gone before anything else is printed.
Monitor monitor_for(const Invocation& call) {
  Monitor monitor = call.quiet ? Monitor() : terminal_monitor();
  monitor.interrupted = StopSignals::received;
  return monitor;
}

Result result_of(const Invocation& call) {
  const Data data = data_at(call.data);
  const Data eval_data = data_at(call.eval_data);
  if (call.command == Command::Quantize)
    return quantize(model_of(call), data, call.recipe, eval_data, monitor_for(call), {data_at(call.labels)});
  return train(model_of(call), data, call.recipe, eval_data, data_at(call.labels), monitor_for(call),
               call.quiet ? nullptr : show_epoch);
}

void quantize_command(const Invocation& call) {
  require_saveable(model_of(call), call.output);
  if (std::filesystem::exists(call.save_recipe)) {
    // Only the model knows which other files hold its weights.
    require_distinct(call.save_recipe, open_model(model_of(call), call.recipe).stored.files);
  }
  Report report;
  try {
    const Result result = result_of(call);
    StopSignals::throw_if_received();
    result.save(call.output);
    report = result.report();
    if (!call.save_recipe.empty()) write_text(call.save_recipe, to_json(result.recipe()));
  } catch (const Rejected& rejected) {
    print(call, to_text(rejected.report()));
    const std::string reason = call.quiet ? rejected.what() : "the result failed its check";
    throw Error(fmt::format("{}; nothing was written to {}, but --keep-failed would keep it", reason, call.output),
                Error::Kind::Rejected);
  }
  print(call, fmt::format("{}\nWrote {}\n", to_text(report), printable(call.output)));
}

void calibrate_command(const Invocation& call) {
  Remarks remarks;
  const size_t count =
      calibrate(model_of(call), data_at(call.data), call.output, call.recipe, monitor_for(call), remarks);
  print(call, remarks);
  print(call, fmt::format("Wrote the statistics of {} to {}\n", counted(count, "sample"), printable(call.output)));
}

void compare_command(const Invocation& call) {
  try {
    const Report report =
        compare(model_of(call), call.other, data_at(call.data), call.recipe, monitor_for(call), {data_at(call.labels)});
    print(call, to_text(report));
  } catch (const Rejected& rejected) {
    print(call, to_text(rejected.report()));
    throw;
  }
}

void inspect_command(const Invocation& call) {
  const Inspection inspection = inspect(model_of(call));
  StopSignals::throw_if_received();
  print(call, call.json ? to_json(inspection) : to_text(inspection));
}

void verify_command(const Invocation& call) {
  const Verification verification = verify(model_of(call), call.recipe.target);
  StopSignals::throw_if_received();
  print(call, call.json ? to_json(verification) : to_text(verification));
  if (verification.passed()) return;
  throw Error(fmt::format("{}: {} of the rules of {}", call.model, counted(verification.violations.size(), "violation"),
                          verification.target),
              Error::Kind::Rejected);
}

void run_command(const Invocation& call) {
  Remarks remarks;
  const size_t count =
      run_to_file(model_of(call), data_at(call.data), call.output, call.recipe, monitor_for(call), remarks);
  print(call, remarks);
  print(call, fmt::format("Wrote the outputs of {} to {}\n", counted(count, "sample"), printable(call.output)));
}

void convert_command(const Invocation& call) {
  const Recipe& recipe = call.recipe;
  convert(model_of(call), call.output, {recipe.input_shape, recipe.outputs, recipe.external_data, call.fake_quantize});
  print(call, fmt::format("Wrote {}\n", printable(call.output)));
}

void edit_command(const Invocation& call) {
  Edits edits = call.edits;
  edits.input_type = call.recipe.input_type;
  edits.output_type = call.recipe.output_type;
  edits.target = call.recipe.target;
  print(call, Remarks{.warnings = edit(model_of(call), call.output, edits)});
  print(call, fmt::format("Wrote {}\n", printable(call.output)));
}

void targets_command(const Invocation& call) {
  if (!call.recipe.target.empty()) return print(call, std::string(trim(target_json(call.recipe.target))) + "\n");
  std::vector<Lines> rows;
  for (const TargetSummary& target : targets()) rows.push_back({target.name, target.format, target.description});
  print(call, join(aligned(rows), "\n") + "\n");
}

void execute(const Invocation& call) {
  check_output_paths(call);
  switch (call.command) {
    case Command::Help:
      return print(call, call.help);
    case Command::Version:
      return print(call, fmt::format("bitwright {}\n", version()));
    case Command::Quantize:
    case Command::Train:
      return quantize_command(call);
    case Command::Calibrate:
      return calibrate_command(call);
    case Command::Compare:
      return compare_command(call);
    case Command::Inspect:
      return inspect_command(call);
    case Command::Verify:
      return verify_command(call);
    case Command::Run:
      return run_command(call);
    case Command::Convert:
      return convert_command(call);
    case Command::Edit:
      return edit_command(call);
    case Command::Targets:
      return targets_command(call);
  }
}

}  // namespace

int run_program(const std::vector<std::string>& arguments) {
  const StopSignals signals;
  if (const std::optional<int> code = one::run_program(arguments)) return *code;
  try {
    execute(parse_arguments(arguments));
    return 0;
  } catch (const Error& failure) {
    return complain(failure.what(), failure.kind());
  } catch (const std::bad_alloc&) {
    return complain("out of memory; try fewer --threads", Error::Kind::Input);
  } catch (const std::exception& failure) {
    return complain(failure.what(), Error::Kind::Input);
  }
}

}  // namespace bitwright
