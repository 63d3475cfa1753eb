#include "bitwright/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <cmath>
#include <set>

#include "bitwright/api/options.h"
#include "bitwright/api/recipe_file.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

using Command = Invocation::Command;

constexpr const char* kData =
    "Samples: an .npz, .npy or .h5 file, text, a list of raw files, or a folder of arrays or images";

constexpr const char* kLabels = "The samples' classes, for --max-drop: a CSV of file,label, an .npy or an .npz";

/// One use of an option of the table.
struct Setting {
  const Option* option;
  std::string text;
};

/// Lays flags over a recipe. A list on the command line replaces the recipe's, except that all choices of nodes join
/// the end of `layer`, in the order given, where the last match wins.
void apply_settings(const std::vector<Setting>& settings, Recipe& recipe) {
  const Option& layer = option_named("layer");
  std::set<const Option*> seen = {&layer};
  for (const auto& [option, text] : settings) {
    if (text.empty()) throw usage_error("{}: the value is empty", option->flag());
    if (option->name == "exclude" || option->name == "exclude_op") {
      set_option(recipe, layer, fmt::format("{}{}=float", option->name == "exclude" ? "" : "op:", text));
      continue;
    }
    if (seen.insert(option).second) reset_option(recipe, *option);
    set_option(recipe, *option, text);
  }
}

Edits::Force forced(const std::vector<std::string>& words) {
  const std::optional<double> scale = parse_number(words.at(1));
  const std::optional<double> zero = parse_number(words.at(2));
  if (!scale || !zero || *zero != std::floor(*zero) || std::abs(*zero) > 0x1p53) {
    throw usage_error("--force-qparam {}: write a name, a scale and a whole zero point, as in 'logits 0.05 -128'",
                      join(words, " "));
  }
  return {words[0], static_cast<float>(*scale), static_cast<int64_t>(*zero)};
}

class Parser {
 public:
  Parser() {
    app_.require_subcommand(0, 1);
    app_.allow_extras();  // inherited by the commands; reject_extras() words the error
    app_.get_formatter()->column_width(32);
    app_.get_formatter()->right_column_width(68);
    app_.get_formatter()->enable_footer_formatting(false);
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    app_.get_formatter()->label("SUBCOMMANDS", "COMMANDS");
    app_.set_version_flag("--version", "", "Print the version and exit");
    add_commands();
    app_.footer(
        "Example:\n  bitwright quantize model.onnx --data calib/ -o model.int8.onnx\n\n"
        "Samsung ONE's programs are commands too: one-quantize, circle-quantizer, record-minmax, circle-mpqsolver.\n"
        "'bitwright COMMAND --help' lists a command's options.\n"
        "Exit codes: 0 done, 1 unusable input, 2 wrong usage, 3 failed check, 130 interrupted.");
  }

  Invocation parse(const std::vector<std::string>& arguments) {
    try {
      app_.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
    } catch (const CLI::CallForHelp&) {
      return {.command = Command::Help, .help = app_.help()};
    } catch (const CLI::CallForVersion&) {
      return {.command = Command::Version};
    } catch (const CLI::ParseError& failure) {
      reject_extras();
      throw usage_error("{}; see '{} --help'", failure.what(), command_line());
    }
    reject_extras();
    if (app_.get_subcommands().empty()) {
      throw usage_error("name a command, as in 'bitwright quantize MODEL --data DATA -o OUT'; see 'bitwright --help'");
    }
    if (!result_.recipe_file.empty()) result_.recipe = read_recipe(result_.recipe_file);
    apply_settings(settings_, result_.recipe);
    if (result_.command == Command::Train && result_.recipe.checkpoint.empty()) {
      result_.recipe.checkpoint = result_.output + ".checkpoint";
    }
    validate(result_.recipe);
    return result_;
  }

 private:
  void add_commands() {
    CLI::App* app = add_command(Command::Quantize, "quantize", "Quantize a model, and check the result",
                                "model.onnx --data calib/ -o model.int8.onnx");
    add_quantizing(app, Option::Quantize);
    add_path(app, "--labels", result_.labels, kLabels);

    app = add_command(Command::Train, "train", "Quantize a model, and train it to match the float one",
                      "model.onnx --data train/ --precision w4a8 -o model.w4a8.onnx");
    add_quantizing(app, Option::Quantize | Option::Train);
    app->get_option("--data")->required();
    add_path(app, "--labels", result_.labels, "Also learn these classes: a CSV of file,label, an .npy or an .npz");

    app = add_command(Command::Calibrate, "calibrate", "Save statistics for 'quantize --stats'",
                      "model.onnx --data calib/ -o model.stats");
    add_model(app);
    add_path(app, "-o,--output", result_.output, "The statistics to write")->required();
    add_path(app, "--data", result_.data, kData)->required();
    add_options(app, Option::Calibrate);

    app = add_command(Command::Compare, "compare", "Measure the error, size and speed of one model against another",
                      "model.onnx model.int8.onnx --data test/ --min-snr 20");
    add_path(app, "FLOAT", result_.model, "The reference model")->required();
    add_path(app, "OTHER", result_.other, "The model to judge")->required();
    add_path(app, "--params", result_.params, "The weights of FLOAT, if that is an MXNet model");
    add_path(app, "--data", result_.data, kData)->required();
    add_path(app, "--labels", result_.labels, kLabels);
    add_options(app, Option::Compare);

    app = add_command(Command::Inspect, "inspect", "Show a model's inputs, outputs, ops, precisions and scales",
                      "model.int8.onnx --json");
    add_model(app);
    app->add_flag("--json", result_.json, "Print everything, as JSON");

    app = add_command(Command::Verify, "verify", "Check a quantized model against a target's rules",
                      "model.int8.onnx --target tensorrt");
    add_model(app);
    add_option(app, option_named("target"));
    app->add_flag("--json", result_.json, "Print everything, as JSON");

    app = add_command(Command::Run, "run", "Run a model, and save its outputs",
                      "model.int8.onnx --data test/ -o outputs.npz");
    add_model(app);
    add_path(app, "-o,--output", result_.output, "The .npz file to write, with an array per output")->required();
    add_path(app, "--data", result_.data, kData)->required();
    add_options(app, Option::Run);

    app = add_command(Command::Convert, "convert", "Write a model in the format that OUT's suffix names",
                      "model.tflite -o model.onnx");
    add_model(app);
    add_path(app, "-o,--output", result_.output, "The .onnx, .tflite or .circle file to write")->required();
    app->add_flag("--fake-quantize", result_.fake_quantize, "Write a float32 model with the same rounding");
    add_named_options(app, {"input_shape", "outputs", "external_data"});

    app = add_command(Command::Edit, "edit", "Change the types and scales of a quantized model",
                      "model.int8.tflite -o edited.tflite --input-type uint8");
    add_model(app);
    add_path(app, "-o,--output", result_.output, "The model to write")->required();
    add_edits(app);
    add_named_options(app, {"input_type", "output_type", "target"});

    app = add_command(Command::Targets, "targets", "List the targets, or print one as JSON to edit",
                      "onnxruntime > my-target.json");
    app->add_option("NAME", result_.recipe.target, "The target to print")->type_name("");
  }

  CLI::App* add_command(Command command, const char* name, const char* description, const char* example) {
    CLI::App* app = app_.add_subcommand(name, description);
    app->group("COMMANDS");
    app->footer(fmt::format("Example:\n  bitwright {} {}", name, example));
    app->callback([this, command] { result_.command = command; });
    return app;
  }

  static CLI::Option* add_path(CLI::App* app, const std::string& name, std::string& path, const char* help) {
    const auto not_empty = [](const std::string& text) { return std::string(text.empty() ? "the path is empty" : ""); };
    return app->add_option(name, path, help)->type_name(name.starts_with('-') ? "PATH" : "")->check(not_empty);
  }

  void add_model(CLI::App* app) {
    add_path(app, "MODEL", result_.model,
             "An .onnx, .tflite, .circle or MXNet -symbol.json file, or a Hugging Face ONNX folder")
        ->required();
    add_path(app, "--params", result_.params, "An MXNet model's weights; default: the newest .params beside it");
  }

  void add_quantizing(CLI::App* app, unsigned commands) {
    add_model(app);
    add_path(app, "-o,--output", result_.output, "The model to write")->required();
    add_path(app, "--data", result_.data, kData);
    add_path(app, "--eval-data", result_.eval_data, "Samples for the check; default: a share kept out of --data");
    add_options(app, commands);
    add_path(app, "--save-recipe", result_.save_recipe, "Write the options that shaped the result, as JSON");
  }

  void add_options(CLI::App* app, unsigned commands) {
    for (const Option& option : options()) {
      if ((option.commands & commands) != 0) add_option(app, option);
    }
    add_path(app, "--recipe", result_.recipe_file, "Read options from a JSON file; flags win over it");
    app->add_flag("-q,--quiet", result_.quiet, "Print nothing but errors");
  }

  void add_named_options(CLI::App* app, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) add_option(app, option_named(name));
    app->add_flag("-q,--quiet", result_.quiet, "Print nothing but errors");
  }

  void add_edits(CLI::App* app) {
    using Words = std::vector<std::string>;
    const auto add = [&](const char* flag, const char* hint, const char* help, std::function<void(const Words&)> use) {
      const int count = static_cast<int>(split(hint, ' ').size());
      CLI::Option* option = app->add_option(
          flag,
          [use](const Words& words) {
            use(words);
            return true;
          },
          help);
      option->type_size(count)->option_text(hint)->trigger_on_parse();
    };
    Edits& edits = result_.edits;
    app->add_option("--requantize", edits.requantize, "Turn all int8 tensors into uint8, or the reverse")
        ->type_name("uint8|int8");
    add("--force-qparam", "NAME SCALE ZP", "Set a tensor's scale and zero point (repeatable)",
        [&](const Words& words) { edits.force_qparam.push_back(forced(words)); });
    add("--copy-qparam", "SRC DST", "Give DST the scale and zero point of SRC (repeatable)",
        [&](const Words& words) { edits.copy_qparam.push_back({words.at(0), words.at(1)}); });
  }

  void add_option(CLI::App* app, const Option& option) {
    const auto record = [this, &option](const std::string& text) { settings_.push_back({&option, text}); };
    if (option.is_switch()) {
      app->add_flag(option.flag(), option.help)->each(record);
      return;
    }
    std::string help = option.help;
    if (!option.choices.empty()) help += fmt::format(" [{}]", join(option.choices));
    if (option.is_list()) help += " (repeatable)";
    // Each use takes one value and is recorded at once, so that the order of different flags is kept.
    app->add_option_function<std::string>(option.flag(), record, help)->type_name(option.hint)->trigger_on_parse();
  }

  const CLI::App& chosen() const { return app_.get_subcommands().empty() ? app_ : *app_.get_subcommands().front(); }

  std::string command_line() const { return &chosen() == &app_ ? "bitwright" : "bitwright " + chosen().get_name(); }

  [[noreturn]] void reject_flag(const std::string& flag) const {
    if (chosen().get_option_no_throw(flag) != nullptr) throw usage_error("put {} after the command's name", flag);
    std::vector<std::string> owners;
    for (const CLI::App* command : app_.get_subcommands({})) {
      if (command->get_option_no_throw(flag) != nullptr) owners.push_back(command->get_name());
    }
    std::vector<std::string> names;
    for (const CLI::Option* option : chosen().get_options()) {
      if (option->nonpositional()) names.push_back(option->get_name());
    }
    throw usage_error("'{}' has no option {}{}", command_line(), flag,
                      owners.empty() ? suggestion(flag, names) : "; it belongs to " + join(owners));
  }

  void reject_extras() const {
    std::vector<std::string> extras = app_.remaining(/*recurse=*/true);
    std::erase(extras, "--");
    if (extras.empty()) return;
    const std::string& word = extras.front();
    if (word.starts_with('-')) reject_flag(word.substr(0, word.find('=')));
    if (&chosen() != &app_) throw usage_error("unexpected argument '{}'; see '{} --help'", word, command_line());
    std::vector<std::string> names = {"--help"};
    for (const CLI::App* command : app_.get_subcommands({})) names.push_back(command->get_name());
    throw usage_error("unknown command '{}'{}", word, suggestion(word, names));
  }

  CLI::App app_{"Makes neural networks smaller and faster by quantizing them.", "bitwright"};
  Invocation result_;
  std::vector<Setting> settings_;
};

}  // namespace

Invocation parse_arguments(const std::vector<std::string>& arguments) { return Parser().parse(arguments); }

}  // namespace bitwright
