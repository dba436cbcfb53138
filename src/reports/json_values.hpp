#pragma once

#include <nlohmann/json.hpp>

#include "model/report.hpp"

namespace kvmscope {

using Json = nlohmann::ordered_json;

constexpr int kJsonSchema = 1;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

inline Json to_json(const NamedValues& values) {
  Json object = Json::object();
  for (const auto& [name, value] : values) {
    Json& member = object[name];
    std::visit(
        [&member]<typename T>(const T& held) {
          if constexpr (!std::is_same_v<T, std::monostate>) member = held;
        },
        value);
  }
  return object;
}

inline Json split_json(const TimeSplit& split) {
  return {{"kernel", split.kernel},
          {"user", or_null(split.user)},
          {"halted", or_null(split.halted)},
          {"runqueue", or_null(split.runqueue)}};
}

// In ASCII, so that no name can steer a terminal. Invalid UTF-8 becomes U+FFFD.
inline std::string dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace kvmscope
