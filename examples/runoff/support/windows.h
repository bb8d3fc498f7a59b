// Sliding windows over the daily series, as a data set.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "../model.h"
#include "reprise/data/dataset.h"
#include "scaler.h"
#include "task.h"

namespace examples::runoff {

struct WindowOptions {
  std::int64_t days = 0;
  std::int64_t predicted_days = 1;  ///< A window's last days, all within the part's period.
  /// A shorter batch is filled up with windows that have no observation. The loss is the same, and
  /// every step replays one plan.
  std::int64_t batch_size = 1;
  bool needs_observation = false;  ///< Leaves out a window without one on its predicted days.

  /// The days before a period that its first window reads.
  std::int64_t warm_up() const { return days - predicted_days; }
};

/// The sliding windows of a part that have no gap in their inputs, as a dataset for the loader. A
/// window is two numbers until a batch is made of it. It borrows the task and the scaler.
class Windows {
 public:
  struct Window {
    std::int32_t basin;  ///< Its position among the part's basins.
    std::int32_t end;    ///< Its last day, counted from the basin's first.
  };

  Windows(const Task& task, const Part& part, const Scaler& scaler, const WindowOptions& options);

  std::int64_t size() const { return std::ssize(windows_); }
  /// Windows are ordered by basin and then by day.
  Window window(std::int64_t index) const { return windows_[index]; }
  Batch batch(reprise::data::Indices indices) const;

 private:
  struct Basin {
    const float* values;
    std::vector<float> attributes;  // Standardised.
    std::vector<float> spreads;
  };

  void add_windows(const Task& task, const reprise::data::Site& site, reprise::data::Period period);
  void fill_inputs(std::span<const Window> chosen, std::span<float> inputs) const;

  const Scaler& scaler_;
  WindowOptions options_;
  std::int64_t width_;  // The values of a day: its inputs and its targets.
  std::vector<Basin> basins_;
  std::vector<Window> windows_;
};

}  // namespace examples::runoff
