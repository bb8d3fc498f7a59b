// Shadow memory: the last write and two reads of each location, from which data races and
// uninitialised reads are detected.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "device/mapping.h"

namespace reprise::emulator {

/// Ticks whenever an operation, a block or a barrier begins. Zero means never.
using Time = std::uint64_t;

enum class AccessKind {
  plain,
  atomic,            ///< Atomics, and volatile loads and stores.
  compare_and_swap,  ///< An atomic that also tolerates the plain read that starts its loop.
  split,             ///< Not an access: see Shadow.
};

inline constexpr int kSiteBits = 18;

/// Who touched a location, and when. It is packed by hand because GCC copies bit fields one by one,
/// and storing an access is the emulator's most frequent step.
class Access {
 public:
  Access() = default;
  Access(Time time, std::uint64_t site, std::uint64_t thread, AccessKind kind)
      : bits_(time << kTimeShift | site << kSiteShift | thread << kThreadShift |
              static_cast<std::uint64_t>(kind)) {}

  Time time() const { return bits_ >> kTimeShift; }
  /// The index of the instruction.
  unsigned site() const { return field(kSiteShift, kTimeShift); }
  unsigned thread() const { return field(kThreadShift, kSiteShift); }
  AccessKind kind() const { return static_cast<AccessKind>(field(0, kThreadShift)); }

 private:
  static constexpr int kThreadShift = 2;
  static constexpr int kSiteShift = kThreadShift + 10;
  static constexpr int kTimeShift = kSiteShift + kSiteBits;

  unsigned field(int begin, int end) const {
    return static_cast<unsigned>(bits_ >> begin) & ((1U << (end - begin)) - 1);
  }

  std::uint64_t bits_ = 0;
};

/// The history of a location. Of the reads since the last write, two are enough to expose a race:
/// the oldest that no later read is ordered after, and the newest.
struct Cell {
  Access write;
  std::array<Access, 2> reads;
};

/// A cell for each 4-byte word. The first narrower access splits a word into a cell for each byte,
/// so that threads which write neighbouring bools do not race and floats do not pay for it.
class Shadow {
 public:
  explicit Shadow(std::size_t bytes)
      : words_((bytes / kWord + 1) * sizeof(Cell)), bytes_((bytes + kWord) * sizeof(Cell)) {}

  /// Calls `visitor(cell, offset, size)` for the cells that make up a range.
  template <class Visitor>
  void visit(std::size_t offset, std::size_t size, Visitor visitor) {
    for (const std::size_t end = offset + size; offset < end;) {
      Cell& word = words_.data<Cell>()[offset / kWord];
      if (word.write.kind() != AccessKind::split) {
        if (offset % kWord == 0 && end - offset >= kWord) [[likely]] {
          visitor(word, offset, kWord);
          offset += kWord;
          continue;
        }
        std::fill_n(bytes_.data<Cell>() + offset / kWord * kWord, kWord, word);
        word.write = Access(0, 0, 0, AccessKind::split);
      }
      visitor(bytes_.data<Cell>()[offset], offset, std::size_t{1});
      ++offset;
    }
  }

  /// Makes a range uninitialised.
  void forget(std::size_t offset, std::size_t size) {
    visit(offset, size, [](Cell& cell, std::size_t, std::size_t) { cell.write = {}; });
  }

 private:
  static constexpr std::size_t kWord = 4;

  Mapping words_;
  Mapping bytes_;
};

}  // namespace reprise::emulator
