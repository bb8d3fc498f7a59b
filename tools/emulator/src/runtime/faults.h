#pragma once

#include <cstddef>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::emulator {

struct Capture;

/// The faults that a test has injected into the vendor libraries. Each question takes the name of a
/// vendor call, which starts with the name of its library.
class Faults {
 public:
  /// Takes LIBRARY:KIND[,...], and throws std::invalid_argument on any other text but none.
  explicit Faults(std::string_view text);

  bool fails_query(std::string_view call) const;
  bool spoils_results(std::string_view call) const;
  /// Asking counts as one compute call.
  bool fails_compute(std::string_view call);
  /// Asking counts as one capture, unless the library has been called in this one before.
  bool breaks_capture(std::string_view call, const std::shared_ptr<Capture>& capture);

 private:
  enum class Kind { query, error, capture, wrong };

  struct Fault {
    std::string library;
    Kind kind;
    std::size_t spared = 0;  ///< How many calls or captures succeed before it strikes.
    std::size_t calls = 0;
    std::set<std::weak_ptr<Capture>, std::owner_less<>> spared_captures = {};

    bool is(Kind wanted, std::string_view call) const {
      return kind == wanted && call.starts_with(library);
    }
  };

  static Fault parse(std::string_view item);
  bool has(Kind kind, std::string_view call) const;

  std::vector<Fault> faults_;
};

/// Those of REPRISE_EMULATED_FAULTS. Ends the process if it cannot be read.
Faults faults_from_environment();

}  // namespace reprise::emulator
