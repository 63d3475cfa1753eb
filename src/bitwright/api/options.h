// The table of options. It drives validation, recipe files and the command line, so a new option is one row.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "bitwright/api/recipe.h"

namespace bitwright {

struct Option {
  /// The commands that take an option, as bits. Train also takes all those of Quantize.
  enum Command : unsigned { Quantize = 1, Calibrate = 2, Compare = 4, Run = 8, Train = 16 };

  /// How a value is written, beyond what its field's type says.
  enum class Form : uint8_t {
    Plain,
    Word,       ///< Letter case is ignored.
    NamedWord,  ///< NAME=WORD, or an object in JSON. The word's letter case is ignored.
    Pair,       ///< NAME=NAME, or an object in JSON.
    Commas,     ///< Several values may be joined by commas.
    Pixels,     ///< N or HxW; a number or a list in JSON.
    Size,       ///< Bytes, with an optional unit.
  };

  using Field = std::variant<std::string*, std::vector<std::string>*, std::vector<float>*, bool*, int64_t*,
                             std::optional<double>*>;

  std::string name;  ///< In snake_case.
  std::string hint;  ///< Stands for the value in the help.
  std::string help;
  Field (*field)(Recipe&) = nullptr;
  unsigned commands = Quantize;
  Form form = Form::Plain;
  std::vector<std::string> choices;  ///< The words allowed, if they can be listed.
  /// Says what is wrong with one value, which is given as text; nothing if it is fine.
  std::string (*problem)(std::string_view) = nullptr;
  bool saved = true;  ///< Whether it shapes the result, and so belongs in a saved recipe.

  /// "--exclude-op".
  std::string flag() const;
  bool is_switch() const;
  bool is_list() const;
};

std::span<const Option> options();

/// Takes dashes for underscores. Throws a usage error that suggests near names.
const Option& option_named(std::string_view name);

/// Sets an option from text, or adds to it if it is a list. Throws a usage error for text of the wrong type; the rest
/// is left to validate().
void set_option(Recipe& recipe, const Option& option, std::string_view text);
void reset_option(Recipe& recipe, const Option& option);

/// The option's values as set_option() reads them; none if it is empty or off.
std::vector<std::string> option_values(const Recipe& recipe, const Option& option);

/// Whether the option is only for training or a search, and has its default value.
bool is_idle(const Recipe& recipe, const Option& option);

/// The number that all of `text` spells, if it is finite.
std::optional<double> parse_number(std::string_view text);

}  // namespace bitwright
