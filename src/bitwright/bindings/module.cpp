// bitwright._native. The typed front door is python/bitwright.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bitwright/api/commands.h"
#include "bitwright/api/recipe_file.h"
#include "bitwright/base/files.h"
#include "bitwright/base/text.h"
#include "bitwright/bindings/adapters.h"
#include "bitwright/bindings/call.h"
#include "bitwright/bindings/nn.h"
#include "bitwright/bindings/reports.h"
#include "bitwright/cli/cli.h"
#include "bitwright/cli/progress_bar.h"

namespace bitwright::python {
namespace {

namespace nb = nanobind;

void set_error(const Error& error, const std::optional<Report>& report) {
  const nb::object type = nb::module_::import_("bitwright._error").attr("Error");
  const nb::object raised = type(printable(error.what()), static_cast<int>(error.kind()), report);
  PyErr_SetObject(type.ptr(), raised.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Rejected& rejected) {
    set_error(rejected, rejected.report());
  } catch (const Error& error) {
    set_error(error, std::nullopt);
  }
}

void make_recipe(Recipe* self, const std::optional<Path>& file, const std::string& options) {
  const Recipe base = file ? read_recipe(*file) : Recipe();
  new (self) Recipe(recipe_from_json(options, "options", base));
}

void save_recipe(const Result& result, const Path& path) { write_text(path, to_json(result.recipe())); }

Result call_quantize(nb::handle model, nb::handle data, nb::handle eval_data, nb::handle labels, nb::handle metric,
                     const Recipe& recipe, bool quiet) {
  Call call(quiet);
  return call.run([&, model = to_model(model), data = call.to_data(data), eval_data = call.to_data(eval_data),
                   task = Task{call.to_data(labels), call.to_metric(metric)}](const Monitor& monitor) {
    return quantize(model, data, recipe, eval_data, monitor, task);
  });
}

Result call_train(nb::handle model, nb::handle data, nb::handle eval_data, nb::handle labels, nb::handle metric,
                  const Recipe& recipe, bool quiet) {
  Call call(quiet);
  return call.run([&, model = to_model(model), data = call.to_data(data), eval_data = call.to_data(eval_data),
                   labels = call.to_data(labels), metric = call.to_metric(metric)](const Monitor& monitor) {
    return train(model, data, recipe, eval_data, labels, monitor, quiet ? nullptr : show_epoch, metric);
  });
}

size_t call_calibrate(nb::handle model, nb::handle data, const Path& output, const Recipe& recipe, bool quiet) {
  Call call(quiet);
  return call.run([&, model = to_model(model), data = call.to_data(data)](const Monitor& monitor) {
    return calibrate(model, data, output, recipe, monitor);
  });
}

Report call_compare(nb::handle reference, nb::handle other, nb::handle data, nb::handle labels, nb::handle metric,
                    const Recipe& recipe, bool quiet) {
  Call call(quiet);
  return call.run([&, reference = to_model(reference), other = to_model(other), data = call.to_data(data),
                   task = Task{call.to_data(labels), call.to_metric(metric)}](const Monitor& monitor) {
    return compare(reference, other, data, recipe, monitor, task);
  });
}

nb::list call_run(nb::handle model, nb::handle data, const Recipe& recipe, bool quiet) {
  Call call(quiet);
  const NamedArrays outputs = call.run([&, model = to_model(model), data = call.to_data(data)](const Monitor& monitor) {
    return run(model, data, recipe, monitor);
  });
  nb::list arrays;
  for (const auto& [name, tensor] : outputs) arrays.append(to_python(name, tensor));
  return arrays;
}

Inspection call_inspect(nb::handle model) {
  return Call(true).run([model = to_model(model)](const Monitor&) { return inspect(model); });
}

Verification call_verify(nb::handle model, const std::string& target) {
  return Call(true).run([&, model = to_model(model)](const Monitor&) { return verify(model, target); });
}

void call_convert(nb::handle handle, const Path& output, const Recipe& recipe, bool fake_quantize) {
  const Model model = to_model(handle);
  const nb::gil_scoped_release released;
  convert(model, output, {recipe.input_shape, recipe.outputs, recipe.external_data, fake_quantize});
}

std::vector<std::string> call_edit(nb::handle handle, const Path& output, const Recipe& recipe,
                                   const std::string& requantize,
                                   const std::vector<std::tuple<std::string, float, int64_t>>& forced,
                                   const std::vector<std::pair<std::string, std::string>>& copied) {
  Edits edits{requantize, {}, {}, recipe.input_type, recipe.output_type, recipe.target};
  for (const auto& [name, scale, zero_point] : forced) edits.force_qparam.push_back({name, scale, zero_point});
  for (const auto& [source, destination] : copied) edits.copy_qparam.push_back({source, destination});
  const Model model = to_model(handle);
  const nb::gil_scoped_release released;
  std::vector<std::string> warnings = edit(model, output, edits);
  for (std::string& warning : warnings) warning = printable(warning);
  return warnings;
}

/// Arguments come as bytes, because a file's name need not be UTF-8.
int call_program(const std::vector<nb::bytes>& arguments) {
  std::vector<std::string> words;
  for (const nb::bytes& argument : arguments) words.emplace_back(argument.c_str(), argument.size());
  const nb::gil_scoped_release released;
  return run_program(words);
}

void add_commands(nb::module_& module) {
  nb::class_<Recipe>(module, "Recipe").def("__init__", &make_recipe, nb::arg().none(), nb::arg());
  nb::class_<Result>(module, "Result", "A quantized model that has not been saved yet.")
      .def_prop_ro("report", &Result::report)
      .def("save_recipe", &save_recipe, nb::arg("path"), "Writes the options, with what a search chose.")
      .def("save", &Result::save, nb::arg("path"), nb::call_guard<nb::gil_scoped_release>(),
           "Replaces `path` atomically.");

  const auto optional = nb::arg().none();
  module.def("quantize", &call_quantize, nb::arg(), optional, optional, optional, optional, nb::arg(), nb::arg());
  module.def("train", &call_train, nb::arg(), optional, optional, optional, optional, nb::arg(), nb::arg());
  module.def("calibrate", &call_calibrate, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
  module.def("compare", &call_compare, nb::arg(), nb::arg(), optional, optional, optional, nb::arg(), nb::arg());
  module.def("run", &call_run, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("inspect", &call_inspect);
  module.def("verify", &call_verify);
  module.def("convert", &call_convert);
  module.def("edit", &call_edit);
  module.def("targets", &targets);
  module.def("target_json", &target_json);
  module.def("use_onnxruntime", &use_onnxruntime);
  module.def("version", &version);
  module.def("run_program", &call_program);
}

}  // namespace
}  // namespace bitwright::python

NB_MODULE(_native, module) {
  nanobind::register_exception_translator(&bitwright::python::translate);
  bitwright::python::add_adapters(module);
  bitwright::python::add_reports(module);
  bitwright::python::add_commands(module);
  bitwright::python::add_nn();
}
