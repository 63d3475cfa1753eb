// Comes before each file that uses protobuf, under ThreadSanitizer. Protobuf would otherwise give its messages one more
// member than they have in the packaged library.
#pragma once

#include <absl/base/config.h>

#undef ABSL_HAVE_THREAD_SANITIZER
