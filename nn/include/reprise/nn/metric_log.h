// Logging of scalar training metrics, to CSV and for TensorBoard.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

namespace reprise::nn {

struct MetricLogOptions {
  /// Goes on with the folder's log from this step, as a run that resumes from a checkpoint needs.
  /// Later rows move to `metrics.dropped-N.csv`. Left out, a folder that has a log is refused.
  std::optional<std::int64_t> resume_after = std::nullopt;
};

/// Writes numbers to `metrics.csv` in a folder, and to an event file there that TensorBoard reads.
class MetricLog {
 public:
  /// Makes the folder if need be. Throws if another log is open there.
  explicit MetricLog(const std::filesystem::path& folder, const MetricLogOptions& options = {});
  MetricLog(MetricLog&&) noexcept;
  MetricLog& operator=(MetricLog&&) noexcept;
  ~MetricLog();

  /// Steps never go back. TensorBoard groups names by what comes before a slash.
  void add(std::string_view name, std::int64_t step, double value);
  /// `add` flushes once a second. The destructor flushes too, but cannot report a failure.
  void flush();

 private:
  class Impl;
  Impl& impl() const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise::nn
