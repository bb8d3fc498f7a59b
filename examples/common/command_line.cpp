// The only file that includes CLI11, which is slow to compile.
#include "common/command_line.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdio>
#include <exception>
#include <map>

namespace examples {

struct CommandLine::Impl {
  using Value = Settings::value_type::second_type;

  Impl(const std::string& program, const std::string& description) : app(description, program) {}

  /// `parse` sets the variable from the text, or returns false if the text is not `expected`.
  template <class T, class Parse>
  void add(const std::string& flag, T& value, const std::string& placeholder,
           const std::string& expected, const std::string& help, const Parse& parse) {
    const auto read = [=](const std::string& text) {
      if (!parse(text))
        throw CLI::ValidationError(flag, fmt::format("\"{}\" is not {}.", text, expected));
    };
    app.add_option_function<std::string>(flag, read, help)
        ->type_name(placeholder)
        ->default_str(fmt::to_string(value))
        ->take_last();
    parsers[flag] = parse;
    remember(flag, [&value] { return value; });
  }

  template <class T>
  void add_number(const std::string& flag, T& value, T least, T most, const std::string& help) {
    const char* kind = std::is_integral_v<T> ? "whole number" : "number";
    // By from_chars, which no locale affects and which does not take 010 for octal.
    add(flag, value, std::is_integral_v<T> ? "N" : "X",
        fmt::format("a {} from {} to {}", kind, least, most), help,
        [&value, least, most](const std::string& text) {
          const char* end = text.data() + text.size();
          const auto parsed = std::from_chars(text.data(), end, value);
          return parsed.ec == std::errc{} && parsed.ptr == end && value >= least && value <= most;
        });
  }

  void remember(const std::string& flag, std::function<Value()> value) {
    std::string name = flag.substr(2);
    std::replace(name.begin(), name.end(), '-', '_');
    values.emplace_back(name, std::move(value));
  }

  struct Conflict {
    std::string flag, other, reason;
  };

  CLI::App app;
  std::map<std::string, std::function<bool(const std::string&)>> parsers;
  std::vector<Conflict> conflicts;
  std::vector<std::pair<std::string, std::function<Value()>>> values;
};

CommandLine::CommandLine(const std::string& program, const std::string& description)
    : impl_(std::make_unique<Impl>(program, description)) {}

CommandLine::~CommandLine() = default;

void CommandLine::add_switch(const std::string& flag, bool& value, const std::string& help) {
  impl_->app.add_flag_callback(flag, [&value] { value = true; }, help);
  impl_->remember(flag, [&value] { return value; });
}

void CommandLine::add(const std::string& flag, std::int64_t& value, std::int64_t least,
                      std::int64_t most, const std::string& help) {
  impl_->add_number(flag, value, least, most, help);
}

void CommandLine::add(const std::string& flag, double& value, double least, double most,
                      const std::string& help) {
  impl_->add_number(flag, value, least, most, help);
}

void CommandLine::add(const std::string& flag, std::string& value, const std::string& placeholder,
                      const std::string& help) {
  add_checked(
      flag, value, placeholder, [](const std::string& text) { return !text.empty(); }, help);
  // A later number overrides an earlier one, but two files or texts are two requests.
  impl_->app.get_option(flag)->multi_option_policy(CLI::MultiOptionPolicy::Throw);
}

void CommandLine::add_checked(const std::string& flag, std::string& value, const std::string& forms,
                              const std::function<bool(const std::string&)>& is_valid,
                              const std::string& help) {
  impl_->add(flag, value, forms, "of the form " + forms, help,
             [&value, is_valid](const std::string& text) {
               value = text;
               return is_valid(text);
             });
}

void CommandLine::add_choice(const std::string& flag, std::string& value,
                             const std::string& choices, const std::string& help) {
  const auto is_choice = [all = fmt::format("|{}|", choices)](const std::string& text) {
    return text.find('|') == std::string::npos &&
           all.find(fmt::format("|{}|", text)) != std::string::npos;
  };
  add_checked(flag, value, choices, is_choice, help);
}

void CommandLine::add_list(const std::string& flag, std::vector<std::string>& values,
                           const std::string& help) {
  impl_->app.add_option(flag, values, help)->delimiter(',')->type_name("A,B,...");
  impl_->remember(flag, [&values] { return fmt::format("{}", fmt::join(values, ",")); });
}

void CommandLine::add_operand(const std::string& name, std::string& value,
                              const std::string& help) {
  impl_->app.add_option(name, value, help)->required()->type_name("");
}

void CommandLine::forbid_together(const std::string& flag, const std::string& other,
                                  const std::string& reason) {
  impl_->conflicts.push_back({flag, other, reason});
}

bool CommandLine::has(const std::string& flag) const { return impl_->app.count(flag) > 0; }

bool CommandLine::set(const std::string& flag, const std::string& text) const {
  return impl_->parsers.at(flag)(text);
}

Settings CommandLine::settings() const {
  Settings settings;
  for (const auto& [name, value] : impl_->values) settings.emplace_back(name, value());
  return settings;
}

int CommandLine::run(int argc, const char* const* argv, const std::function<void()>& body) {
  CLI::App& app = impl_->app;
  try {
    app.parse(argc, argv);
    for (const auto& [flag, other, reason] : impl_->conflicts) {
      if (!has(flag) || !has(other)) continue;
      throw CLI::ValidationError(
          flag, fmt::format("{}, so it cannot go with {}. Leave one out.", reason, other));
    }
    body();
    return 0;
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return 0;
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "{0}: {1}\nRun {0} --help for the flags.\n", app.get_name(), error.what());
    return 2;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    fmt::print(stderr, "{}: {}\n", app.get_name(), error.what());
    return 1;
  }
}

}  // namespace examples
