// The type-erased part of a Loader, which keeps sampling and prefetching out of the template.
#pragma once

#include <cstdint>
#include <memory>

#include "reprise/data/detail/batch_source.h"

namespace reprise::data {

struct LoaderOptions;
struct LoaderPosition;
struct LoaderStats;

}  // namespace reprise::data

namespace reprise::detail {

/// What is behind a Loader, apart from the type of its batches.
class LoaderEngine {
 public:
  LoaderEngine(std::unique_ptr<const BatchSource> source, const data::LoaderOptions& options);
  LoaderEngine(LoaderEngine&&) noexcept;
  LoaderEngine& operator=(LoaderEngine&&) noexcept;
  ~LoaderEngine();

  /// Begins a loop, and returns a number that stands for it.
  std::uint64_t begin_loop();
  /// The next batch, or null at the end of the epoch. The engine shares the batch until the next
  /// call.
  std::shared_ptr<AnyBatch> next(std::uint64_t loop);

  std::int64_t size() const;
  data::LoaderPosition position() const;
  void seek(const data::LoaderPosition& position);
  std::uint64_t seed() const;
  void restore_seed(std::uint64_t seed);
  data::LoaderStats stats() const;
  void reset_stats();

 private:
  class Impl;
  Impl& impl() const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise::detail
