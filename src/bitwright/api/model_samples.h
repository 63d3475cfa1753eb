// The samples that a recipe makes of the user's data for one model. Not installed.
#pragma once

#include "bitwright/api/models.h"
#include "bitwright/data/text_inputs.h"

namespace bitwright {

enum class Purpose : uint8_t {
  Statistics,  ///< A part of a long text will do, and all branches should be reached.
  Outputs,     ///< The user gets each sample's outputs.
};

/// By the name of each input whose elements pick rows of a table: how many rows there are.
std::map<std::string, int64_t> table_rows_of(const OpenModel& model);

/// The model's `inputs`, where a cache that leaves the size of a head open has it from the graph.
TextInputs text_inputs_of(const OpenModel& model, std::vector<Value> inputs);

/// As many of the samples as the recipe wants, in their order.
Samples drawn_from(Samples samples, const Recipe& recipe);

/// The recipe's seeded draw from the data, in the data's order. Text is tokenized, the frames of a stream get their
/// state, and reading a sample checks its token ids. `loaded` is `model` on its runtime.
Samples samples_for(const OpenModel& model, const LoadedModel& loaded, const Data& data, const Recipe& recipe,
                    const Workers& workers, Purpose purpose);

/// The same for statistics of a float model, which is loaded only for text and streams, and only during the call.
Samples samples_for(const OpenModel& model, const Data& data, const Recipe& recipe, const Workers& workers);

}  // namespace bitwright
