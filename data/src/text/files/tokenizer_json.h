// The parts of a tokenizer.json that also come as files of their own.
#pragma once

#include <nlohmann/json.hpp>

#include "reprise/core/detail/printable.h"
#include "reprise/kernels/detail/fail.h"
#include "text/tokenizer_spec.h"

namespace reprise::detail {

/// The tokens of an object that gives each one's id.
std::vector<std::string> tokens_by_id(const nlohmann::json& ids);

/// A merge, written as "left right".
std::pair<std::string, std::string> split_merge(const std::string& text);

/// Adds a token that has its `id`, `content` and settings. New ones must come in order of id.
void add_token(TokenizerSpec& spec, const nlohmann::json& token);

/// Runs `read`, and puts `name` before any error, those of the JSON library too.
template <class Read>
auto in_tokenizer_file(const std::string& name, const Read& read) try {
  return read();
} catch (const nlohmann::json::exception& error) {
  const std::string_view cause = error.what();
  fail("{}: this is not a tokenizer's file: {}.", name,
       printable(cause.substr(cause.find(' ') + 1)));
} catch (const Error& error) {
  fail("{}: {}", name, error.what());
}

}  // namespace reprise::detail
