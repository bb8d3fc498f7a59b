// Flags bound to variables, with their help, their checks and their roles in a saved run.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace examples {

/// Named values, in order, as a report shows them.
using Settings =
    std::vector<std::pair<std::string, std::variant<bool, std::int64_t, double, std::string>>>;

/// What a flag means to a saved model, and to a run that resumes.
enum class Role : std::uint8_t {
  model,       ///< Defines the model. It is saved with the weights, which refuse another value.
  remembered,  ///< Saved with the weights as its new default.
  settled,     ///< Has shaped the steps so far, as have the two above. A resumed run must keep it.
  future,      ///< Acts on the steps to come, so a run may change it until it has finished.
  free,        ///< Changes no weight, or only through the data, whose fingerprint is checked.
};

struct FlagState {
  std::string flag;  ///< As "--max-steps".
  std::string text;  ///< Its value now, as `CommandLine::set` takes it.
  Role role;
};

/// An example's flags. Each is bound to a variable, whose value is its default.
class CommandLine {
 public:
  CommandLine(const std::string& program, const std::string& description);
  ~CommandLine();

  /// The role of the flags that are added from here on. At first it is `settled`.
  void set_role(Role role);

  void add_switch(const std::string& flag, bool& value, const std::string& help);
  void add(const std::string& flag, std::int64_t& value, std::int64_t least, std::int64_t most,
           const std::string& help);
  void add(const std::string& flag, double& value, double least, double most,
           const std::string& help);
  void add(const std::string& flag, std::string& value, const std::string& placeholder,
           const std::string& help);
  /// `forms` says what `is_valid` accepts.
  void add_checked(const std::string& flag, std::string& value, const std::string& forms,
                   const std::function<bool(const std::string&)>& is_valid,
                   const std::string& help);
  /// `choices` is as in "csr|scatter".
  void add_choice(const std::string& flag, std::string& value, const std::string& choices,
                  const std::string& help);
  /// Values separated by commas or spaces. Those of a repeated flag add up.
  void add_list(const std::string& flag, std::vector<std::string>& values, const std::string& help);

  /// An argument without a flag, which must be given.
  void add_operand(const std::string& name, std::string& value, const std::string& help);

  /// Makes it wrong usage to give both, for `reason`.
  void forbid_together(const std::string& flag, const std::string& other,
                       const std::string& reason);

  /// Whether the arguments had this flag.
  bool has(const std::string& flag) const;
  /// Sets the flag's variable as if `text` had been given. False if the flag does not take it.
  bool set(const std::string& flag, const std::string& text) const;

  /// Every flag's value now, with "--max-steps" named "max_steps".
  Settings settings() const;
  std::vector<FlagState> states() const;

  /// Puts flags in place of the library's options that a message names. `prefix` is "--", or that
  /// of the flags for a second file.
  std::string with_flag_names(const std::string& message, const std::string& prefix = "--") const;

  /// Reads the arguments and calls `body`. Returns the exit status: 0, 1 if it throws, or 2 for
  /// wrong usage. Either failure prints one message.
  int run(int argc, const char* const* argv, const std::function<void()>& body);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace examples
