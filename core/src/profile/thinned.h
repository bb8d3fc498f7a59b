// Downsampling of a series by decimation, in bounded memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace reprise::detail {

/// An even sample of a series of any length. When it is full, every other item is dropped, and half
/// as many are kept from then on.
template <class T>
class Thinned {
 public:
  void add(const T& item) {
    if (seen_++ % stride_ != 0) return;
    if (items_.size() == kCapacity) {
      for (std::size_t i = 0; i < kCapacity / 2; ++i) items_[i] = items_[2 * i];
      items_.resize(kCapacity / 2);
      stride_ *= 2;
    }
    items_.push_back(item);
  }

  /// After this, `add` never allocates.
  void reserve() { items_.reserve(kCapacity); }
  const std::vector<T>& items() const { return items_; }

 private:
  static constexpr std::size_t kCapacity = 4096;

  std::vector<T> items_;
  std::int64_t seen_ = 0;
  std::int64_t stride_ = 1;
};

}  // namespace reprise::detail
