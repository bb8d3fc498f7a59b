// Appends metrics to a CSV table and a TensorBoard event file. Resuming trims the table.
#include "reprise/nn/metric_log.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <fstream>
#include <string>
#include <system_error>
#include <utility>

#include "reprise/core/detail/access.h"
#include "reprise/core/detail/output_files.h"
#include "reprise/kernels/detail/fail.h"
#include "state/event_file.h"

namespace reprise::nn {
namespace {

namespace fs = std::filesystem;
using detail::fail;

constexpr std::string_view kTable = "metrics.csv";
constexpr std::string_view kHeader = "step,name,value,time";
constexpr double kSecondsBetweenFlushes = 1;

double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

class AppendedFile {
 public:
  explicit AppendedFile(fs::path path)
      : path_(std::move(path)), out_(path_, std::ios::binary | std::ios::app) {
    check();
  }

  void write(std::string_view bytes) {
    out_ << bytes;
    check();
  }

  void flush() {
    out_.flush();
    check();
  }

 private:
  void check() const {
    if (out_) return;
    fail("{}: cannot write the file: {}.", path_.string(), std::generic_category().message(errno));
  }

  fs::path path_;
  std::ofstream out_;
};

/// The whole rows of an earlier log. A row that a kill cut short is left out.
struct EarlierRows {
  std::uint64_t kept_bytes = 0;  ///< The header and the rows up to the step to resume after.
  std::string later;
};

EarlierRows read_rows(const fs::path& path, std::int64_t last_step) {
  std::ifstream in(path, std::ios::binary);
  if (!in) {
    fail("{}: cannot open the file: {}.", path.string(), std::generic_category().message(errno));
  }
  EarlierRows rows;
  std::int64_t number = 1;
  for (std::string line; std::getline(in, line); ++number) {
    if (number > 1 && in.eof()) break;
    std::int64_t step = 0;
    const char* end = std::from_chars(line.data(), line.data() + line.size(), step).ptr;
    if (number == 1 ? line != kHeader : *end != ',') {
      fail("{}:{}: this is not a line of a metric log. Move the file, or log to another folder.",
           path.string(), number);
    }
    if (in.eof()) break;
    if (number == 1 || (step <= last_step && rows.later.empty())) {
      rows.kept_bytes += line.size() + 1;
    } else {
      rows.later += line + '\n';
    }
  }
  return rows;
}

/// Saves dropped rows in a file of their own. They may be another run's, which a wrong folder or a
/// missing checkpoint must not erase.
void set_aside(const fs::path& folder, const std::string& rows) {
  std::error_code ignored;
  fs::path path;
  for (int number = 1; path.empty() || fs::exists(path, ignored); ++number) {
    path = folder / fmt::format("metrics.dropped-{}.csv", number);
  }
  detail::replace_file(path, fmt::format("{}\n{}", kHeader, rows));
}

AppendedFile open_table(const fs::path& folder, const MetricLogOptions& options) {
  const fs::path path = folder / kTable;
  std::error_code error;
  EarlierRows rows;
  if (fs::is_regular_file(path, error)) {
    const std::uintmax_t size = fs::file_size(path, error);
    if (!options.resume_after && size != 0 && size != kHeader.size() + 1) {
      fail("{} holds the metrics of another run. Move it, or log to another folder.",
           path.string());
    }
    rows = read_rows(path, options.resume_after.value_or(0));
    if (!rows.later.empty()) set_aside(folder, rows.later);
    fs::resize_file(path, rows.kept_bytes, error);
    if (error) fail("{}: cannot write the file: {}.", path.string(), error.message());
  }
  AppendedFile table(path);
  if (rows.kept_bytes == 0) table.write(fmt::format("{}\n", kHeader));
  return table;
}

/// TensorBoard reads a folder's files in the order of their names.
fs::path new_event_file(const fs::path& folder) {
  return folder / fmt::format("events.out.tfevents.{:.6f}.reprise", now());
}

}  // namespace

class MetricLog::Impl {
 public:
  Impl(const fs::path& folder, const MetricLogOptions& options)
      : lock_(folder / kTable),
        table_(open_table(folder, options)),
        events_(new_event_file(folder)),
        step_(options.resume_after.value_or(0)) {
    events_.write(detail::version_event(now()));
    events_.write(detail::restart_event(now(), options.resume_after ? step_ + 1 : 0));
    flush();
  }

  void add(std::string_view name, std::int64_t step, double value) {
    detail::refuse_in_compiled_step("MetricLog::add");
    if (name.empty() || name.find_first_of(",\"\r\n") != std::string_view::npos) {
      fail("MetricLog: the name \"{}\" is empty, or has a comma, a quote or a line end.", name);
    }
    if (step < step_) {
      fail(
          "MetricLog: \"{}\" is for step {}, but the log has reached step {}. Count all metrics "
          "in the same steps.",
          name, step, step_);
    }
    step_ = step;
    const double time = now();
    table_.write(fmt::format("{},{},{},{:.3f}\n", step, detail::csv_field(name), value, time));
    events_.write(detail::scalar_event(time, step, name, static_cast<float>(value)));
    if (time - flushed_at_ >= kSecondsBetweenFlushes) flush();
  }

  void flush() {
    table_.flush();
    events_.flush();
    flushed_at_ = now();
  }

 private:
  detail::FolderLock lock_;
  AppendedFile table_, events_;
  std::int64_t step_;
  double flushed_at_ = 0;
};

MetricLog::MetricLog(const fs::path& folder, const MetricLogOptions& options)
    : impl_(std::make_unique<Impl>(folder, options)) {}
MetricLog::MetricLog(MetricLog&&) noexcept = default;
MetricLog& MetricLog::operator=(MetricLog&&) noexcept = default;
MetricLog::~MetricLog() = default;

MetricLog::Impl& MetricLog::impl() const {
  if (impl_ == nullptr) fail("MetricLog: this one has been moved from.");
  return *impl_;
}

void MetricLog::add(std::string_view name, std::int64_t step, double value) {
  impl().add(name, step, value);
}

void MetricLog::flush() { impl().flush(); }

}  // namespace reprise::nn
