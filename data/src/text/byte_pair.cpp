// BPE: a text is cut into pieces, and in each the pair of the lowest rank merges until none can.
#include "text/byte_pair.h"

#include <algorithm>
#include <functional>

#include "reprise/kernels/detail/fail.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

/// GPT-2's pieces. Unicode's white space is spelled out, since PCRE2's \s has one character more.
constexpr const char* kGpt2Pieces =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\t-\r\x85\p{Z}\p{L}\p{N}]+)"
    R"(|[\t-\r\x85\p{Z}]+(?![^\t-\r\x85\p{Z}])|[\t-\r\x85\p{Z}]+)";

std::uint64_t pair_key(std::int32_t left, std::int32_t right) {
  return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
}

}  // namespace

const std::array<std::string, 256>& byte_letters() {
  static const std::array<std::string, 256> letters = [] {
    std::array<std::string, 256> all;
    for (unsigned byte = 0, stand_in = 256; byte < all.size(); ++byte) {
      const bool is_visible = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
      const unsigned c = is_visible ? byte : stand_in++;
      if (c >= 0x80) all[byte] = static_cast<char>(0xC0 | c >> 6);
      all[byte] += static_cast<char>(c < 0x80 ? c : 0x80 | (c & 0x3F));
    }
    return all;
  }();
  return letters;
}

/// Memory that the pieces of one text share.
struct BytePair::Scratch {
  /// A node of a linked list. One that has merged into its left neighbour has the id -1.
  struct Symbol {
    std::int32_t id;
    std::ptrdiff_t previous, next;
  };

  std::vector<Symbol> symbols;
  std::vector<std::pair<std::int32_t, std::ptrdiff_t>> heap;  // Ranks, and where their pairs begin.
};

BytePair::BytePair(const BytePairSpec& spec, const Vocabulary& vocabulary)
    : spec_(spec), vocabulary_(vocabulary), gpt2_split_(kGpt2Pieces, Regex::Over::unicode) {
  for (std::int32_t byte = 0; const std::string& letter : byte_letters()) {
    id_of_byte_[byte] = vocabulary.contains(letter) ? vocabulary.at(letter) : -1;
    byte_of_letter_[letter] = byte++;
  }
  const auto id_of = [&](const std::string& token) {
    const auto found = vocabulary.find(token);
    if (found == vocabulary.end()) fail("a merge needs {}, which is no token.", excerpt(token));
    return found->second;
  };
  for (std::int32_t rank = 0; const auto& [left, right] : spec.merges) {
    merges_[pair_key(id_of(left), id_of(right))] = {rank++, id_of(left + right)};
  }
  for (const std::string& pattern : spec.splits)
    splits_.emplace_back(pattern, Regex::Over::unicode);
}

std::string BytePair::normalize(std::string_view text) const {
  return spec_.composes ? composed(text) : std::string(text);
}

void BytePair::encode(std::string_view normalized, TokenIds& ids) const {
  Scratch scratch;
  while (!normalized.empty()) {
    std::size_t valid = 0;
    while (valid < normalized.size()) {
      const std::size_t length = character_length(normalized.substr(valid));
      if (length == 0) break;
      valid += length;
    }
    valid > 0 ? encode_characters(normalized.substr(0, valid), scratch, ids)
              : merge(normalized.substr(0, ++valid), scratch, ids);
    normalized.remove_prefix(valid);
  }
}

void BytePair::encode_characters(std::string_view text, Scratch& scratch, TokenIds& ids) const {
  std::vector<std::string_view> parts{text}, pieces;
  for (const Regex& split : splits_) {
    for (const std::string_view part : std::exchange(parts, {})) split.isolate(part, parts);
  }
  std::string spaced;
  for (std::string_view part : parts) {
    if (spec_.adds_prefix_space && part[0] != ' ') part = spaced.assign(1, ' ').append(part);
    pieces.clear();
    spec_.splits_as_gpt2 ? gpt2_split_.isolate(part, pieces) : pieces.push_back(part);
    for (const std::string_view piece : pieces) merge(piece, scratch, ids);
  }
}

void BytePair::merge(std::string_view piece, Scratch& scratch, TokenIds& ids) const {
  if (spec_.ignores_merges) {
    std::string token;
    for (const unsigned char byte : piece) token += byte_letters()[byte];
    if (vocabulary_.contains(token)) return ids.push_back(vocabulary_.at(token));
  }
  auto& symbols = scratch.symbols;
  auto& heap = scratch.heap;
  symbols.clear();
  for (const unsigned char byte : piece) {
    const std::ptrdiff_t place = std::ssize(symbols);
    if (id_of_byte_[byte] >= 0) symbols.push_back({id_of_byte_[byte], place - 1, place + 1});
  }
  const std::ptrdiff_t end = std::ssize(symbols);
  const auto merge_at = [&](std::ptrdiff_t left) -> const Merge* {
    if (left < 0 || symbols[left].id < 0 || symbols[left].next == end) return nullptr;
    const auto found = merges_.find(pair_key(symbols[left].id, symbols[symbols[left].next].id));
    return found == merges_.end() ? nullptr : &found->second;
  };
  const auto offer = [&](std::ptrdiff_t left) {
    const Merge* found = merge_at(left);
    if (found == nullptr) return;
    heap.emplace_back(found->rank, left);
    std::ranges::push_heap(heap, std::greater());
  };
  for (std::ptrdiff_t left = 0; left + 1 < end; ++left) offer(left);
  while (!heap.empty()) {
    std::ranges::pop_heap(heap, std::greater());
    const auto [rank, left] = heap.back();
    heap.pop_back();
    const Merge* found = merge_at(left);
    if (found == nullptr || found->rank != rank) continue;  // A neighbour has merged since.
    Scratch::Symbol& right = symbols[symbols[left].next];
    right.id = -1;
    symbols[left].id = found->id;
    symbols[left].next = right.next;
    if (right.next < end) symbols[right.next].previous = left;
    offer(symbols[left].previous);
    offer(left);
  }
  for (std::ptrdiff_t i = 0; i < end; i = symbols[i].next) ids.push_back(symbols[i].id);
}

void BytePair::decode(std::string_view token, bool is_added, std::string& text) const {
  while (!is_added && !token.empty()) {
    const auto found = byte_of_letter_.find(token.substr(0, character_length(token)));
    if (found == byte_of_letter_.end()) break;
    text += static_cast<char>(found->second);
    token.remove_prefix(found->first.size());
  }
  text += token;
}

}  // namespace reprise::detail
