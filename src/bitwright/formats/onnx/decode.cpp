// Parses a model field by field, so that its weights are never held twice.
#include <google/protobuf/io/coded_stream.h>
#include <sys/mman.h>

#include <algorithm>
#include <climits>

#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/proto.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

using View = std::span<const std::byte>;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct Field {
  uint64_t delimited_number = 0;  ///< Its number if it is a string or a message, else 0.
  View whole;
  View payload;
};

Error malformed() { return error("it is cut short or is not an ONNX model; download or export it again"); }

View take(View& rest, uint64_t size) {
  if (size > rest.size()) throw malformed();
  const View taken = rest.first(size);
  rest = rest.subspan(size);
  return taken;
}

uint64_t take_varint(View& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = std::to_integer<uint64_t>(take(rest, 1)[0]);
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  throw malformed();
}

Field take_field(View& rest) {
  const View start = rest;
  const uint64_t tag = take_varint(rest);
  if (tag >> 3 == 0) throw malformed();
  Field field;
  switch (tag & 7) {
    case kVarint:
      take_varint(rest);
      break;
    case kFixed64:
      take(rest, 8);
      break;
    case kFixed32:
      take(rest, 4);
      break;
    case kDelimited:
      field.delimited_number = tag >> 3;
      field.payload = take(rest, take_varint(rest));
      break;
    default:
      throw malformed();
  }
  field.whole = start.first(start.size() - rest.size());
  return field;
}

class Decoder {
 public:
  Decoder(const Bytes& bytes, bool mapped) : bytes_(bytes), mapped_(mapped) {}

  Decoded run() && {
    for (View rest = bytes_.view; !rest.empty();) {
      const Field field = take_field(rest);
      if (field.delimited_number == onnx::ModelProto::kGraphFieldNumber) {
        graph(field.payload, *result_.model.mutable_graph());
      } else {
        merge(field, result_.model);
      }
    }
    return std::move(result_);
  }

 private:
  static constexpr size_t kChunk = size_t{1} << 20;

  void graph(View rest, onnx::GraphProto& proto) {
    while (!rest.empty()) {
      const Field field = take_field(rest);
      if (field.delimited_number == onnx::GraphProto::kInitializerFieldNumber) {
        initializer(field.payload, *proto.add_initializer());
      } else {
        merge(field, proto);
      }
      release_before(rest.data());
    }
  }

  void initializer(View rest, onnx::TensorProto& proto) {
    std::optional<View> raw;
    while (!rest.empty()) {
      const Field field = take_field(rest);
      if (field.delimited_number == onnx::TensorProto::kRawDataFieldNumber) {
        raw = field.payload;
      } else {
        merge(field, proto);
      }
    }
    if (raw) result_.raw_data[&proto] = aligned(*raw, std::max(1, bits_of(dtype_of_onnx(proto.data_type())) / 8));
  }

  Bytes aligned(View view, size_t alignment) {
    if (reinterpret_cast<uintptr_t>(view.data()) % alignment == 0) return {view, bytes_.owner};
    std::vector<std::byte> copy;
    copy.reserve(view.size());
    while (!view.empty()) {
      const View chunk = take(view, std::min(view.size(), kChunk));
      copy.insert(copy.end(), chunk.begin(), chunk.end());
      release_before(view.data());
    }
    const Shape shape{std::ssize(copy)};
    return spilled({DType::UInt8, shape, Bytes::of(std::move(copy))}).bytes();
  }

  static void merge(const Field& field, google::protobuf::MessageLite& message) {
    if (field.whole.size() > INT_MAX) throw malformed();
    google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(field.whole.data()),
                                                  static_cast<int>(field.whole.size()));
    stream.SetRecursionLimit(4 * kMaxNesting);  // Three messages to a subgraph, and room for types.
    if (!message.MergeFromCodedStream(&stream)) {
      throw error("it is damaged, is not an ONNX model, or nests subgraphs past the limit of {}; export it again",
                  kMaxNesting);
    }
  }

  /// The pages come back from the file if they are read again.
  void release_before(const std::byte* position) {
    const size_t end = (position - bytes_.view.data()) / kChunk * kChunk;
    if (!mapped_ || end <= released_) return;
    madvise(const_cast<std::byte*>(bytes_.view.data()) + released_, end - released_, MADV_DONTNEED);
    released_ = end;
  }

  Bytes bytes_;
  bool mapped_;
  size_t released_ = 0;
  Decoded result_;
};

}  // namespace

Decoded decode(const Bytes& bytes, bool mapped) {
  const std::string_view text = as_text(bytes);
  if (text.empty()) throw error("it is empty; download or export the model again");
  if (text.starts_with("version https://git-lfs"))
    throw error("it is a Git LFS pointer, not a model; run 'git lfs pull'");
  if (text.starts_with("PK\3\4")) {
    throw error("it is a zip archive such as PyTorch saves, not an ONNX model; export it with torch.onnx.export");
  }
  Decoded decoded = Decoder(bytes, mapped).run();
  if (!decoded.model.has_graph()) throw error("it holds no graph, so it is not a whole ONNX model; export it again");
  return decoded;
}

}  // namespace bitwright::onnx_format
