#include "bitwright/runtime/onnxruntime.h"

#include <dlfcn.h>

#include <cstdlib>
#include <mutex>

#include "bitwright/base/text.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

std::mutex library_mutex;

Path& named_library() {
  static Path path = "libonnxruntime.so.1";
  return path;
}

Path library_path() {
  const char* variable = std::getenv("BITWRIGHT_ONNXRUNTIME");
  if (variable != nullptr && *variable != '\0') return variable;
  const std::scoped_lock lock(library_mutex);
  return named_library();
}

const OrtApiBase& open_library(const Path& path) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle != nullptr ? dlsym(handle, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) {
    throw error(
        "cannot load ONNX Runtime ({}); run 'pip install onnxruntime', or set BITWRIGHT_ONNXRUNTIME to the path of "
        "its libonnxruntime.so",
        dlerror());
  }
  return *reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
}

/// Release 1.N has API N. Asking an older library for that API would make it print to stderr.
bool is_too_old(const std::string& version) {
  return version.starts_with("1.") && std::strtol(version.c_str() + 2, nullptr, 10) < kOnnxRuntimeApi;
}

struct Library {
  std::string version;
  Ort::Env environment{nullptr};
};

Library load(const Path& path) {
  // Builds with telemetry start it while the environment is created, before the API can turn it off.
  setenv("ORT_DISABLE_TELEMETRY", "1", 0);
  const OrtApiBase& base = open_library(path);
  const std::string version = base.GetVersionString();
  const OrtApi* api = is_too_old(version) ? nullptr : base.GetApi(kOnnxRuntimeApi);
  if (api == nullptr) {
    throw error("{} is ONNX Runtime {}, and 1.{} or later is needed; run 'pip install --upgrade onnxruntime'",
                path.string(), version, kOnnxRuntimeApi);
  }
  Ort::InitApi(api);
  Library library{version, Ort::Env(ORT_LOGGING_LEVEL_FATAL, "bitwright")};
  library.environment.DisableTelemetryEvents();
  return library;
}

const Library& library() {
  // Never destroyed: sessions that Python holds may outlive static objects.
  static const Library* const loaded = new Library(load(library_path()));
  return *loaded;
}

}  // namespace

void set_onnxruntime_library(const Path& path) {
  const std::scoped_lock lock(library_mutex);
  named_library() = path;
}

void require_onnxruntime() { library(); }

const Ort::Env& onnxruntime_environment() { return library().environment; }

std::string onnxruntime_version() { return library().version; }

}  // namespace bitwright
