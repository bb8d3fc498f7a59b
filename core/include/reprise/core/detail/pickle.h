// Python's pickle format, read as data. Where Python would import a name or call it, this records
// the name and the arguments, so a file can make nothing happen.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {

/// Values point at each other and may form cycles: follow them to a fixed depth only.
struct PickleValue {
  enum class Kind : std::uint8_t {
    none,
    integer,  ///< Booleans too.
    real,
    bytes,       ///< Python 2's str too.
    string,      ///< UTF-8.
    sequence,    ///< A tuple, a list or a set.
    dict,        ///< `items` holds each key and then its value.
    global,      ///< The name `text`, without its module, which changes between library versions.
    object,      ///< The result of calling `text` on `arguments`, then given `items` and `state`.
    persistent,  ///< Something stored outside the pickle, which `arguments` identifies.
  };

  /// Python 2 wrote names as bytes, so either kind counts.
  bool is_text() const { return kind == Kind::string || kind == Kind::bytes; }
  bool is_object(std::string_view name) const { return kind == Kind::object && text == name; }
  bool is_dict() const {
    return kind == Kind::dict || is_object("OrderedDict") || is_object("defaultdict");
  }
  /// In a dict, the value under a string; null if there is none.
  const PickleValue* find(std::string_view key) const;

  Kind kind = Kind::none;
  std::int64_t integer = 0;
  double real = 0;
  std::string_view text = {};
  std::vector<const PickleValue*> items = {};
  const PickleValue* arguments = nullptr;
  const PickleValue* state = nullptr;
};

/// One parsed pickle, of protocol 2 to 5. It owns its values.
class Pickle {
 public:
  static constexpr std::size_t kMaxValues = std::size_t{1} << 23;

  /// `name` starts every error message.
  Pickle(std::string bytes, std::string name);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }
  /// The length up to the pickle's own end. Other bytes may follow it.
  std::size_t size_in_bytes() const { return length_; }

  /// The items of a sequence of at least `count`. Otherwise throws, saying that `what` is wrong.
  std::span<const PickleValue* const> sequence(const PickleValue* value, std::size_t count,
                                               std::string_view what) const;

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) const {
    detail::fail("{}: {}", name_, fmt::format(message, std::forward<Args>(args)...));
  }

 private:
  class Parser;

  std::string bytes_;
  std::size_t length_ = 0;
  std::string name_;
  std::deque<PickleValue> values_;  // Flat, so that no depth of nesting can overflow the stack.
  const PickleValue* root_ = nullptr;
};

}  // namespace reprise::detail
