#include "base/json.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace cuarch {

namespace {

// The parser's own way to watch the depth, a callback, takes quadratic time for a long array.
int depth_of(std::string_view text) {
  int depth = 0;
  int deepest = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) {
        at += text[at] == '\\' ? 1 : 0;
      }
    } else if (text[at] == '/') {
      const std::string_view end = text.substr(at, 2) == "/*" ? "*/" : "\n";
      at = std::min(text.find(end, at + 2), text.size()) + end.size() - 1;
    } else if (text[at] == '[' || text[at] == '{') {
      deepest = std::max(deepest, ++depth);
    } else if (text[at] == ']' || text[at] == '}') {
      --depth;
    }
  }
  return deepest;
}

}  // namespace

Json parse_json(SourceText source) {
  constexpr int kMaxDepth = 64;
  const auto text = std::make_shared<const SourceText>(std::move(source));
  if (depth_of(text->text) > kMaxDepth) {
    throw InputError(fmt::format("{} is nested more than {} deep", text->name, kMaxDepth),
                     "check that this is the right file");
  }
  try {
    return Json::parse(text->text, nullptr, true, true);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    const size_t dash = what.find(" - ");
    const std::string_view reason = what.substr(dash == std::string_view::npos ? 0 : dash + 3, 200);
    const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
    Location where;
    if (syntax != nullptr && syntax->byte > 0) {
      where = locate(text, syntax->byte - 1);
    }
    throw InputError(fmt::format("{} is not valid JSON: {}", text->name, reason),
                     "fix its syntax, or generate it again", where);
  }
}

std::string dump_json(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

bool is_utf8(const std::string& text) {
  const auto dumped = [&](Json::error_handler_t handler) { return Json(text).dump(-1, ' ', false, handler); };
  return dumped(Json::error_handler_t::ignore) == dumped(Json::error_handler_t::replace);
}

}  // namespace cuarch
