#include "bitwright/plan/json_text.h"

#include <istream>
#include <set>

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

using Json = nlohmann::ordered_json;

/// Feeds the parser, and so knows how far it has come.
class CountingBuffer final : public std::streambuf {
 public:
  explicit CountingBuffer(std::string_view text) {
    char* const first = const_cast<char*>(text.data());  // It is only read.
    setg(first, first, first + text.size());
  }

  size_t line() const { return 1 + std::count(eback(), gptr(), '\n'); }
};

/// The library's own builder searches an ordered object for each new key, and its hook for limits rescans arrays: both
/// take quadratic time.
class TreeBuilder final : public nlohmann::json_sax<Json> {
 public:
  TreeBuilder(Json& root, const CountingBuffer& source) : root_(root), source_(source) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& value) override { return add(value); }
  bool start_object(size_t /*size*/) override { return open(Json::object()); }
  bool start_array(size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!open_.back().keys.insert(name).second) {
      throw error("line {}: '{:.200}' is listed twice; keep one", source_.line(), name);
    }
    members().emplace_back(name, nullptr);
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& failure) override {
    // "[json.exception.parse_error.101] parse error at line 1, column 9: syntax error ..."
    std::string_view message = failure.what();
    message.remove_prefix(message.find(' ') + 1);
    if (message.starts_with("parse error")) message.remove_prefix(message.find(": ") + 2);
    throw error("line {}: not valid JSON: {:.200}", source_.line(), message);
  }

 private:
  struct Level {
    Json* value;
    std::set<std::string> keys;
  };

  Json::object_t& members() const { return open_.back().value->get_ref<Json::object_t&>(); }

  /// Where the next value goes.
  Json& place() const {
    if (open_.empty()) return root_;
    return open_.back().value->is_array() ? open_.back().value->emplace_back() : members().back().second;
  }

  bool add(Json value) const {
    place() = std::move(value);
    return true;
  }

  bool open(Json empty) {
    if (open_.size() == kDeepestJson) {
      throw error("line {}: nested too deeply, past the limit of {}", source_.line(), kDeepestJson);
    }
    Json& value = place() = std::move(empty);
    open_.push_back({&value});
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Json& root_;
  const CountingBuffer& source_;
  std::vector<Level> open_;
};

}  // namespace

Json parse_json(std::string_view content, size_t most_bytes) {
  CountingBuffer source(plain_text(content, most_bytes));
  std::istream stream(&source);
  Json root;
  TreeBuilder builder(root, source);
  Json::sax_parse(stream, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
  return root;
}

Json read_json(const Path& path) {
  const Bytes content = map_file(path);
  return at_place(path.string(), [&] { return parse_json(as_text(content)); });
}

}  // namespace bitwright
