#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "reprise/data/loader.h"
#include "support/testing.h"

namespace reprise::test {

using Numbers = std::vector<std::int64_t>;
using Batches = std::vector<Numbers>;

inline constexpr std::optional<int> kWorkerCounts[] = {0, 1, 2, 5, std::nullopt};

/// Long enough that a loader finds the work worth handing to its workers.
inline void dawdle() { std::this_thread::sleep_for(std::chrono::microseconds(300)); }

/// Sample i is `make(i)`.
template <class Make>
struct Generated {
  std::int64_t count;
  Make make;

  std::int64_t size() const { return count; }
  auto operator[](std::int64_t index) const { return make(index); }
};

template <class Make>
Generated<Make> generated(std::int64_t count, Make make) {
  return {count, std::move(make)};
}

/// Likewise, but so slowly that workers are used.
template <class Make>
auto slow(std::int64_t count, Make make) {
  return generated(count, [make = std::move(make)](std::int64_t index) {
    dawdle();
    return make(index);
  });
}

inline std::int64_t itself(std::int64_t index) { return index; }

inline Batches read_epoch(data::Loader<Tensor>& loader) {
  Batches batches;
  for (const Tensor& batch : loader) batches.push_back(batch.to_vector<std::int64_t>());
  return batches;
}

/// Waits for what other threads are bound to do. False if they never do.
template <class Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    dawdle();
  }
  return true;
}

}  // namespace reprise::test
