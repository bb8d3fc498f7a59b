// The settings that a checkpoint keeps, so that a resumed run can be checked against them.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "common/command_line.h"

namespace examples {

/// What a checkpoint knows of its run: each flag, by a name such as "max_steps", and facts such as
/// the data's fingerprint. A checkpoint of an earlier release lacks some.
using RunRecord = std::map<std::string, std::string>;

RunRecord record_of(const CommandLine& flags);

/// A checkpoint holds the record as a text, with a name and its value on each line.
std::string to_text(const RunRecord& record);
/// The record in the checkpoint `file`.
RunRecord read_record(const std::filesystem::path& file);

/// Throws if a flag has changed whose role does not allow that, and prints the other changes.
void check_changed_flags(const RunRecord& before, const CommandLine& flags, bool has_finished,
                         const std::filesystem::path& file);

}  // namespace examples
