// A Loader's options: batching, sampling, bucketing by length, sharding and prefetching.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reprise/kernels/device.h"

namespace reprise::data {

/// One of several processes that read a dataset together, all with the same other options.
struct Shard {
  int rank = 0;
  int size = 1;  ///< The number of processes.
};

struct LoaderOptions {
  std::int64_t batch_size = 1;  ///< For each shard.
  /// Reads the samples in a new random order in each epoch.
  bool shuffle = false;
  /// Decides the orders, and the random numbers that the dataset draws. Left out, it is the last
  /// `manual_seed` before the loader is made.
  std::optional<std::uint64_t> seed = std::nullopt;
  /// Leaves out a last batch that would be short.
  bool drop_last = false;
  /// Where the tensors of a batch arrive.
  Device device = Device::cpu();

  /// The most threads that make batches; with 0 the loop's own thread does. Fewer work where more
  /// would slow the step. Left out, there are as many as keep the step from waiting.
  std::optional<int> workers = std::nullopt;
  /// The most batches made ahead. Left out, two for each worker and four more.
  std::optional<int> prefetch = std::nullopt;

  /// Reads only the samples with these indices.
  std::optional<std::vector<std::int64_t>> subset = std::nullopt;
  /// Ends an epoch after this many samples, over all shards. With replacement it is the number
  /// drawn, and may exceed the number there are.
  std::optional<std::int64_t> epoch_size = std::nullopt;
  /// Draws each sample at random from them all, so that some repeat.
  bool replacement = false;
  /// With replacement: for each sample of the dataset, how likely it is, in proportion.
  std::vector<double> weights = {};
  /// A length for each sample of the dataset. Samples of similar length then share a batch.
  std::vector<std::int64_t> lengths = {};
  /// With lengths: how many batches' worth of samples are sorted together. More gives closer
  /// lengths, and less variety from epoch to epoch.
  std::int64_t bucket_batches = 50;
  /// All shards get the same number of batches, and no sample is repeated or lost to achieve that.
  Shard shard = {};
};

}  // namespace reprise::data
