#include "bitwright/bindings/reports.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bitwright/api/commands.h"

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

void add_records(nb::module_& module) {
  record<OutputReport>(module, "OutputReport")
      .def_ro("name", &OutputReport::name)
      .def_ro("snr_db", &OutputReport::snr_db)
      .def_ro("worst_slice_snr_db", &OutputReport::worst_slice_snr_db)
      .def_ro("worst_slice", &OutputReport::worst_slice)
      .def_ro("flips", &OutputReport::flips)
      .def_ro("finite", &OutputReport::finite);
  record<NodeReport>(module, "NodeReport")
      .def_ro("name", &NodeReport::name)
      .def_ro("op", &NodeReport::op)
      .def_ro("precision", &NodeReport::precision)
      .def_ro("reason", &NodeReport::reason);
  record<PortReport>(module, "PortReport")
      .def_ro("name", &PortReport::name)
      .def_ro("type", &PortReport::type)
      .def_ro("shape", &PortReport::shape)
      .def_ro("scale", &PortReport::scale)
      .def_ro("zero_point", &PortReport::zero_point);
  record<InputRange>(module, "InputRange")
      .def_ro("name", &InputRange::name)
      .def_ro("min", &InputRange::min)
      .def_ro("max", &InputRange::max);
  record<Speed>(module, "Speed").def_ro("before_ms", &Speed::before_ms).def_ro("after_ms", &Speed::after_ms);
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
      .def_ro("name", &QuantizedTensor::name)
      .def_ro("type", &QuantizedTensor::type)
      .def_ro("shape", &QuantizedTensor::shape)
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
  document<Report>(module, "Report")
      .def_ro("model", &Report::model)
      .def_ro("target", &Report::target)
      .def_ro("precision", &Report::precision)
      .def_ro("runtime", &Report::runtime)
      .def_ro("samples", &Report::samples)
      .def_ro("calibration_samples", &Report::calibration_samples)
      .def_ro("evaluation_samples", &Report::evaluation_samples)
      .def_ro("input_ranges", &Report::input_ranges)
      .def_ro("size_before", &Report::size_before)
      .def_ro("size_after", &Report::size_after)
      .def_ro("speed", &Report::speed)
      .def_ro("outputs", &Report::outputs)
      .def_ro("quantized_ports", &Report::quantized_ports)
      .def_ro("nodes", &Report::nodes)
      .def_ro("training", &Report::training)
      .def_ro("notes", &Report::notes)
      .def_ro("warnings", &Report::warnings)
      .def_ro("failures", &Report::failures)
      .def_prop_ro("passed", &Report::passed)
      .def_prop_ro("verdict", [](const Report& report) { return report.passed() ? "pass" : "fail"; });
  document<Inspection>(module, "Inspection")
      .def_ro("model", &Inspection::model)
      .def_ro("format", &Inspection::format)
      .def_ro("size", &Inspection::size)
      .def_ro("opsets", &Inspection::opsets)
      .def_ro("inputs", &Inspection::inputs)
      .def_ro("outputs", &Inspection::outputs)
      .def_ro("nodes", &Inspection::nodes)
      .def_ro("constant_bytes", &Inspection::constant_bytes)
      .def_ro("quantized", &Inspection::quantized);
  document<Verification>(module, "Verification")
      .def_ro("model", &Verification::model)
      .def_ro("target", &Verification::target)
      .def_ro("quantized_nodes", &Verification::quantized_nodes)
      .def_ro("violations", &Verification::violations)
      .def_prop_ro("passed", &Verification::passed);
}

}  // namespace bitwright::python
