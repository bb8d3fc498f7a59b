// A SAX parser's handler that builds untrusted JSON within limits of depth and size. A tree takes
// many times the memory of its text, so the limits are checked as it grows. nlohmann's own
// callbacks could do that, but take quadratic time in a long list.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reprise/core/detail/printable.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {

/// Builds a nlohmann::json or ordered_json. Its other public functions are the parser's events.
template <class Json>
class BoundedJson {
 public:
  static constexpr std::size_t kMaxDepth = 16;
  static constexpr std::size_t kMaxValues = std::size_t{1} << 22;

  /// `refusal` starts every error message. What the outermost object has under `skipped` is
  /// parsed, but not kept or counted.
  static Json parse(std::string_view text, std::string refusal,
                    std::optional<std::string_view> skipped = std::nullopt) {
    BoundedJson builder(std::move(refusal), skipped);
    Json::sax_parse(text, &builder);
    return std::move(builder.root_);
  }

  bool null() { return leaf(nullptr); }
  bool boolean(bool value) { return leaf(value); }
  bool number_integer(std::int64_t value) { return leaf(value); }
  bool number_unsigned(std::uint64_t value) { return leaf(value); }
  bool number_float(double value, const std::string& /*text*/) { return leaf(value); }
  bool string(std::string& value) { return leaf(std::move(value)); }
  bool binary(typename Json::binary_t& /*value*/) { return leaf(nullptr); }
  bool start_object(std::size_t /*size*/) { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) { return open(Json::array()); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    if (open_.size() == 1) is_skipping_ = name == skipped_;
    key_ = std::move(name);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const std::exception& error) {
    constexpr std::size_t kShown = 200;
    const std::string_view cause = error.what();
    fail("{}: it is not valid JSON: {}.", refusal_,
         printable(cause.substr(cause.find(' ') + 1, kShown)));
  }

 private:
  BoundedJson(std::string refusal, std::optional<std::string_view> skipped)
      : refusal_(std::move(refusal)), skipped_(skipped) {}

  /// Where the value is stored, or null if it is skipped.
  Json* add(Json value) {
    if (is_skipping_) return nullptr;
    if (++values_ > kMaxValues) {
      fail("{}: it holds more than the limit of {} values.", refusal_, kMaxValues);
    }
    if (open_.empty()) return &(root_ = std::move(value));
    if (open_.back()->is_array()) return &open_.back()->emplace_back(std::move(value));
    auto& members = open_.back()->template get_ref<typename Json::object_t&>();
    if constexpr (requires { members.back(); }) {
      // ordered_json's operator[] would search all the keys so far.
      return &members.emplace_back(key_, std::move(value)).second;
    } else {
      return &(members[key_] = std::move(value));
    }
  }

  bool leaf(Json value) {
    add(std::move(value));
    return true;
  }

  bool open(Json container) {
    if (open_.size() == kMaxDepth) {
      fail("{}: it nests too deeply, beyond the limit of {} levels.", refusal_, kMaxDepth);
    }
    open_.push_back(add(std::move(container)));
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::string refusal_;
  std::optional<std::string_view> skipped_;
  Json root_;
  std::vector<Json*> open_;  // Only the last one grows, so the others stay where they are.
  std::string key_;
  std::size_t values_ = 0;
  bool is_skipping_ = false;
};

}  // namespace reprise::detail
