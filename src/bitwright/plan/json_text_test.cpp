#include "bitwright/plan/json_text.h"

#include <gmock/gmock.h>

#include "bitwright/base/error.h"

namespace bitwright {
namespace {

using namespace std::string_literals;

TEST(JsonText, ReadsWhatTheLibraryReadsHoweverItWasSaved) {
  const std::string plain = R"({"b":[1,-2,0.5,true,null,[],{"b":"é"}],"a":{}})";
  for (const std::string& text :
       {plain, "\xEF\xBB\xBF" + plain + "\r\n", "// a remark\r\n/* another */\t" + plain + " // and a third"}) {
    EXPECT_EQ(parse_json(text).dump(), plain);
  }
  EXPECT_NO_THROW(parse_json(std::string(kDeepestJson, '[') + std::string(kDeepestJson, ']')));
}

TEST(JsonText, NamesTheCauseAndTheLine) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "line 1: not valid JSON"},
           {"{\r\n\"a\": 1,\r\n}", "line 3: not valid JSON: syntax error while parsing object key"},
           {"{\n\"a\": 1e999}", "line 2: not valid JSON: number overflow"},
           {"{\"a\": 1,\n\"b\": {\"a\": 2},\n\"a\": 3}", "line 3: 'a' is listed twice"},
           {"\n" + std::string(kDeepestJson + 1, '['), "line 2: nested too deeply"},
           {"\xFF\xFE{\0}\0"s, "not UTF-8"},
           {std::string(101, ' '), "over the limit of 100 B"}}) {
    EXPECT_THAT([&own = text] { parse_json(own, 100); }, testing::ThrowsMessage<Error>(testing::HasSubstr(message)));
  }
}

}  // namespace
}  // namespace bitwright
