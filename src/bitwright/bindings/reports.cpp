#include "bitwright/bindings/reports.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bitwright/api/commands.h"
#include "bitwright/base/text.h"
#include "bitwright/bindings/call.h"

namespace bitwright::python {
namespace {

namespace nb = nanobind;

/// "Speed(before_ms=2.0, after_ms=1.0)".
nb::str fields_text(nb::handle self) {
  nb::list fields;
  for (const nb::handle name : self.type().attr("__dict__")) {
    if (!nb::cast<std::string>(name).starts_with('_')) fields.append(nb::str("{}={!r}").format(name, self.attr(name)));
  }
  return nb::str("{}({})").format(self.type().attr("__name__"), nb::str(", ").attr("join")(fields));
}

template <class T>
nb::class_<T> record(nb::module_& module, const char* name) {
  return nb::class_<T>(module, name).def("__repr__", &fields_text);
}

/// A class that prints as the command would.
template <class T>
nb::class_<T> document(nb::module_& module, const char* name) {
  return nb::class_<T>(module, name)
      .def("__repr__", [](const T& value) { return to_text(value); })
      .def("to_json", [](const T& value) { return to_json(value); });
}

/// Reads a field whose text comes from a model.
template <class T>
auto text(std::string T::* field) {
  return [field](const T& value) { return decoded(value.*field); };
}

template <class T, class Convert>
auto each(std::vector<std::string> T::* field, Convert convert) {
  return [field, convert](const T& value) {
    nb::list list;
    for (const std::string& line : value.*field) list.append(convert(line));
    return list;
  };
}

/// What explains a result: its layers, its inputs and its search.
void add_analysis(nb::module_& module) {
  record<Distribution>(module, "Distribution")
      .def_ro("min", &Distribution::min)
      .def_ro("max", &Distribution::max)
      .def_ro("counts", &Distribution::counts);
  record<InputRange>(module, "InputRange")
      .def_prop_ro("name", text(&InputRange::name))
      .def_ro("min", &InputRange::min)
      .def_ro("max", &InputRange::max)
      .def_ro("mean", &InputRange::mean)
      .def_ro("deviation", &InputRange::deviation)
      .def_ro("distinct_samples", &InputRange::distinct_samples)
      .def_ro("distribution", &InputRange::distribution)
      .def_prop_ro("warnings", each(&InputRange::warnings, printable));
  record<HeldRange>(module, "HeldRange").def_ro("min", &HeldRange::min).def_ro("max", &HeldRange::max);
  record<LayerReport>(module, "LayerReport")
      .def_prop_ro("name", text(&LayerReport::name))
      .def_prop_ro("op", text(&LayerReport::op))
      .def_ro("precision", &LayerReport::precision)
      .def_ro("snr_db", &LayerReport::snr_db)
      .def_ro("harm_snr_db", &LayerReport::harm_snr_db)
      .def_prop_ro("fix", each(&LayerReport::fix, decoded))
      .def_ro("distribution", &LayerReport::distribution)
      .def_ro("range", &LayerReport::range);
  record<BudgetReport>(module, "BudgetReport")
      .def_ro("min_snr_db", &BudgetReport::min_snr_db)
      .def_ro("max_flips", &BudgetReport::max_flips)
      .def_ro("max_drop", &BudgetReport::max_drop)
      .def_ro("max_size", &BudgetReport::max_size);
  record<SearchPoint>(module, "SearchPoint")
      .def_ro("size", &SearchPoint::size)
      .def_ro("cost", &SearchPoint::cost)
      .def_ro("snr_db", &SearchPoint::snr_db)
      .def_ro("flips", &SearchPoint::flips)
      .def_ro("drop", &SearchPoint::drop)
      .def_prop_ro("raised", each(&SearchPoint::raised, decoded))
      .def_ro("met", &SearchPoint::met)
      .def_ro("chosen", &SearchPoint::chosen);
  record<SearchReport>(module, "SearchReport")
      .def_ro("budget", &SearchReport::budget)
      .def_ro("points", &SearchReport::points);
}

void add_records(nb::module_& module) {
  record<OutputReport>(module, "OutputReport")
      .def_prop_ro("name", text(&OutputReport::name))
      .def_ro("snr_db", &OutputReport::snr_db)
      .def_ro("worst_slice_snr_db", &OutputReport::worst_slice_snr_db)
      .def_ro("worst_slice", &OutputReport::worst_slice)
      .def_ro("flips", &OutputReport::flips)
      .def_ro("finite", &OutputReport::finite);
  record<NodeReport>(module, "NodeReport")
      .def_prop_ro("name", text(&NodeReport::name))
      .def_prop_ro("op", text(&NodeReport::op))
      .def_ro("precision", &NodeReport::precision)
      .def_prop_ro("reason", text(&NodeReport::reason));
  record<PortReport>(module, "PortReport")
      .def_prop_ro("name", text(&PortReport::name))
      .def_ro("type", &PortReport::type)
      .def_prop_ro("shape", text(&PortReport::shape))
      .def_ro("scale", &PortReport::scale)
      .def_ro("zero_point", &PortReport::zero_point);
  record<Speed>(module, "Speed").def_ro("before_ms", &Speed::before_ms).def_ro("after_ms", &Speed::after_ms);
  record<Footprint>(module, "Footprint")
      .def_ro("flash", &Footprint::flash)
      .def_ro("activations", &Footprint::activations);
  record<Decoding>(module, "Decoding")
      .def_ro("steps", &Decoding::steps)
      .def_ro("kl_divergence", &Decoding::kl_divergence)
      .def_ro("prompt_kl_divergence", &Decoding::prompt_kl_divergence)
      .def_ro("snr_db", &Decoding::snr_db);
  record<LanguageReport>(module, "LanguageReport")
      .def_ro("tokens", &LanguageReport::tokens)
      .def_ro("perplexity_before", &LanguageReport::perplexity_before)
      .def_ro("perplexity_after", &LanguageReport::perplexity_after)
      .def_ro("kl_divergence", &LanguageReport::kl_divergence)
      .def_ro("decoding", &LanguageReport::decoding);
  record<Epoch>(module, "Epoch")
      .def_ro("number", &Epoch::number)
      .def_ro("loss", &Epoch::loss)
      .def_ro("held_out_loss", &Epoch::held_out_loss)
      .def_ro("snr_db", &Epoch::snr_db)
      .def_ro("flips", &Epoch::flips)
      .def_ro("accuracy", &Epoch::accuracy);
  record<Training>(module, "Training")
      .def_ro("samples", &Training::samples)
      .def_ro("best_epoch", &Training::best_epoch)
      .def_ro("epochs", &Training::epochs);
  record<QuantizedTensor>(module, "QuantizedTensor")
      .def_prop_ro("name", text(&QuantizedTensor::name))
      .def_ro("type", &QuantizedTensor::type)
      .def_prop_ro("shape", text(&QuantizedTensor::shape))
      .def_ro("constant", &QuantizedTensor::constant)
      .def_ro("axis", &QuantizedTensor::axis)
      .def_ro("scale", &QuantizedTensor::scale)
      .def_ro("zero_point", &QuantizedTensor::zero_point);
  record<TargetSummary>(module, "TargetSummary")
      .def_ro("name", &TargetSummary::name)
      .def_ro("format", &TargetSummary::format)
      .def_ro("description", &TargetSummary::description);
}

}  // namespace

void add_reports(nb::module_& module) {
  add_records(module);
  add_analysis(module);
  document<Report>(module, "Report")
      .def("to_html", &to_html)
      .def_prop_ro("model", text(&Report::model))
      .def_ro("target", &Report::target)
      .def_ro("precision", &Report::precision)
      .def_ro("runtime", &Report::runtime)
      .def_ro("samples", &Report::samples)
      .def_ro("calibration_samples", &Report::calibration_samples)
      .def_ro("evaluation_samples", &Report::evaluation_samples)
      .def_ro("input_ranges", &Report::input_ranges)
      .def_ro("size_before", &Report::size_before)
      .def_ro("size_after", &Report::size_after)
      .def_ro("footprint", &Report::footprint)
      .def_ro("language", &Report::language)
      .def_ro("speed", &Report::speed)
      .def_ro("outputs", &Report::outputs)
      .def_ro("quantized_ports", &Report::quantized_ports)
      .def_ro("nodes", &Report::nodes)
      .def_ro("layers", &Report::layers)
      .def_ro("search", &Report::search)
      .def_ro("training", &Report::training)
      .def_prop_ro("notes", each(&Report::notes, printable))
      .def_prop_ro("warnings", each(&Report::warnings, printable))
      .def_prop_ro("failures", each(&Report::failures, printable))
      .def_prop_ro("passed", &Report::passed)
      .def_prop_ro("verdict", [](const Report& report) { return report.passed() ? "pass" : "fail"; });
  document<Inspection>(module, "Inspection")
      .def_prop_ro("model", text(&Inspection::model))
      .def_ro("format", &Inspection::format)
      .def_ro("size", &Inspection::size)
      .def_ro("opsets", &Inspection::opsets)
      .def_ro("inputs", &Inspection::inputs)
      .def_ro("outputs", &Inspection::outputs)
      .def_ro("nodes", &Inspection::nodes)
      .def_ro("constant_bytes", &Inspection::constant_bytes)
      .def_ro("quantized", &Inspection::quantized);
  document<Verification>(module, "Verification")
      .def_prop_ro("model", text(&Verification::model))
      .def_ro("target", &Verification::target)
      .def_ro("quantized_nodes", &Verification::quantized_nodes)
      .def_prop_ro("violations", each(&Verification::violations, printable))
      .def_prop_ro("passed", &Verification::passed);
}

}  // namespace bitwright::python
