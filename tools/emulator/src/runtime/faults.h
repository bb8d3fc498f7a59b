// Fault injection for the test doubles of cuBLASLt, cuSPARSE and cuDNN.
#pragma once

#include <cstddef>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::emulator {

struct Capture;

/// The faults that a test has injected into the vendor libraries. Each method's `call` is the name
/// of a vendor call, which starts with the name of its library.
class Faults {
 public:
  /// Takes LIBRARY:KIND[,...] or empty text, and throws std::invalid_argument on anything else.
  explicit Faults(std::string_view text);

  bool fails_query(std::string_view call) const;
  bool spoils_results(std::string_view call) const;
  /// Whether a compute call fails. Each use counts as one call towards `late=N`.
  bool fails_compute(std::string_view call);
  /// Whether a call invalidates its capture. A capture counts once towards `late_capture=N`,
  /// however often the library is called in it.
  bool breaks_capture(std::string_view call, const std::shared_ptr<Capture>& capture);

 private:
  enum class Kind { query, error, capture, wrong };

  struct Fault {
    std::string library;
    Kind kind;
    std::size_t spared = 0;  ///< How many calls or captures succeed before the fault strikes.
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

/// The faults that REPRISE_EMULATED_FAULTS lists. A malformed list ends the process.
Faults faults_from_environment();

}  // namespace reprise::emulator
