// Parses the arguments.
// The only file that includes CLI11, which is slow to compile.
#include "common/command_line.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdio>
#include <exception>
#include <sstream>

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
        ->group(heading())
        ->type_name(placeholder)
        ->default_str(fmt::to_string(value))
        ->take_last();
    entries.push_back({flag, role, parse, [&value] { return value; }});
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

  const char* heading() const {
    if (role == Role::model || role == Role::remembered) return "Saved with the weights";
    return role == Role::free ? "Files and running" : "Training";
  }

  struct Entry {
    std::string flag;
    Role role;
    std::function<bool(const std::string&)> parse;
    std::function<Value()> value;
  };

  const Entry* find(const std::string& flag) const {
    const auto found = std::ranges::find(entries, flag, &Entry::flag);
    return found == entries.end() ? nullptr : &*found;
  }

  struct Conflict {
    std::string flag, other, reason;
  };

  CLI::App app;
  Role role = Role::settled;
  std::vector<Entry> entries;
  std::vector<Conflict> conflicts;
};

CommandLine::CommandLine(const std::string& program, const std::string& description)
    : impl_(std::make_unique<Impl>(program, description)) {}

CommandLine::~CommandLine() = default;

void CommandLine::set_role(Role role) { impl_->role = role; }

void CommandLine::add_switch(const std::string& flag, bool& value, const std::string& help) {
  impl_->app.add_flag_callback(flag, [&value] { value = true; }, help)->group(impl_->heading());
  const auto parse = [&value](const std::string& text) {
    value = text == "true";
    return value || text == "false";
  };
  impl_->entries.push_back({flag, impl_->role, parse, [&value] { return value; }});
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
  impl_->app.add_option(flag, values, help)
      ->delimiter(',')
      ->type_name("A,B,...")
      ->group(impl_->heading());
  const auto parse = [&values](const std::string& text) {
    values.clear();
    std::istringstream items(text);
    for (std::string item; std::getline(items, item, ',');) values.push_back(item);
    return true;
  };
  impl_->entries.push_back(
      {flag, impl_->role, parse, [&values] { return fmt::format("{}", fmt::join(values, ",")); }});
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
  const Impl::Entry* entry = impl_->find(flag);
  return entry != nullptr && entry->parse(text);
}

Settings CommandLine::settings() const {
  Settings settings;
  for (const Impl::Entry& entry : impl_->entries) {
    std::string name = entry.flag.substr(2);
    std::ranges::replace(name, '-', '_');
    settings.emplace_back(name, entry.value());
  }
  return settings;
}

std::vector<FlagState> CommandLine::states() const {
  std::vector<FlagState> states;
  for (const Impl::Entry& entry : impl_->entries) {
    const auto spell = [](const auto& value) { return fmt::format("{}", value); };
    states.push_back({entry.flag, std::visit(spell, entry.value()), entry.role});
  }
  return states;
}

std::string CommandLine::with_flag_names(const std::string& message,
                                         const std::string& prefix) const {
  constexpr std::string_view kLead = "the option ", kNoQuotes = "quotes to false";
  std::string text = message;
  for (std::size_t at = 0; (at = text.find(kLead, at)) != std::string::npos; ++at) {
    const std::size_t start = at + kLead.size();
    std::size_t end =
        std::min(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", start), text.size());
    std::string flag = prefix + text.substr(start, end - start);
    if (text.compare(start, kNoQuotes.size(), kNoQuotes) == 0) {
      flag = prefix + "no-quotes";
      end = start + kNoQuotes.size();
    }
    std::ranges::replace(flag, '_', '-');
    if (impl_->find(flag) != nullptr) {
      text.replace(at, end - at, flag);
    } else if (const std::size_t before = text.rfind(". ", at); before != std::string::npos) {
      // Without such a flag, the sentence is no remedy.
      text.erase(before + 1, std::min(text.find('.', end), text.size()) - before);
      at = before;
    }
  }
  return text;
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
    fmt::print(stderr, "{}: {}\n", app.get_name(), with_flag_names(error.what()));
    return 1;
  }
}

}  // namespace examples
