#include "runoff/saved_settings.h"

#include <fmt/format.h>

#include <string>

#include "common/saved_texts.h"

namespace examples::runoff {
namespace {

/// The flags without their dashes. Each is saved as its text, under "settings.<flag>".
constexpr const char* kSaved[] = {"hidden", "seq-length", "activation"};

}  // namespace

reprise::TensorMap settings_to_save(const Options& options) {
  return {{"settings.hidden", pack_texts({std::to_string(options.hidden)})},
          {"settings.seq-length", pack_texts({std::to_string(options.seq_length)})},
          {"settings.activation", pack_texts({options.activation})}};
}

void take_saved_settings(reprise::TensorMap& saved, Options& options, const CommandLine& flags) {
  const reprise::TensorMap asked = settings_to_save(options);
  for (const std::string name : kSaved) {
    const auto entry = saved.extract("settings." + name);
    if (!entry) continue;
    const std::string flag = "--" + name;
    const std::vector<std::string> texts = unpack_texts(entry.mapped());
    const std::string was = texts.empty() ? "" : texts[0];
    const std::string now = unpack_texts(asked.at(entry.key()))[0];
    if (was != now && (flags.has(flag) || !options.config.empty())) {
      throw reprise::Error(
          fmt::format("{0} was trained with {1} {2}, but this run asks for {3}. Pass {1} {2}.",
                      options.run.load, flag, was, now));
    }
    if (!flags.set(flag, was)) {
      throw reprise::Error(fmt::format("{}: its {} is damaged.", options.run.load, entry.key()));
    }
  }
}

}  // namespace examples::runoff
