// `reprise-doctor table`: trains a runoff LSTM, loader included, over a grid of sizes.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <reprise/reprise.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>

#include "common/command_line.h"
#include "common/output_files.h"
#include "common/run_options.h"
#include "doctor/doctor.h"

namespace doctor {
namespace {

using namespace reprise;

// The input sizes are those of NeuralHydrology's CAMELS benchmark.
constexpr std::int64_t kInputs = 5;
constexpr std::int64_t kAttributes = 27;
constexpr std::int64_t kWindows = 1 << 16;
constexpr std::int64_t kStepsPerRow = 5;

struct Batch {
  Tensor inputs;      ///< [days, windows, kInputs]
  Tensor attributes;  ///< [windows, kAttributes]
  Tensor flow;        ///< [windows, 1]
  REPRISE_FIELDS(inputs, attributes, flow)
};

/// Predicts a river's flow on the last day of a window.
struct RunoffLstm {
  nn::Lstm lstm;
  nn::Linear head;
  REPRISE_FIELDS(lstm, head)

  explicit RunoffLstm(std::int64_t hidden) : lstm(kInputs + kAttributes, hidden), head(hidden, 1) {}

  Tensor operator()(const Batch& batch) const {
    return head(dropout(lstm(batch.inputs, {.constant = batch.attributes}).state.h[0], 0.4));
  }
};

/// Sliding windows over one random series.
class Windows {
 public:
  explicit Windows(std::int64_t days) : days_(days), series_(randn({kWindows + days, kInputs})) {}

  static std::int64_t size() { return kWindows; }

  Batch batch(data::Indices indices) const {
    const std::int64_t count = std::ssize(indices);
    const Tensor inputs = empty({days_, count, kInputs});
    const float* series = series_.span<const float>().data();
    float* next = inputs.span<float>().data();
    for (std::int64_t day = 0; day < days_; ++day) {
      for (const std::int64_t first : indices) {
        next = std::copy_n(series + (first + day) * kInputs, kInputs, next);
      }
    }
    return {inputs, randn({count, kAttributes}), randn({count, 1})};
  }

 private:
  std::int64_t days_;
  Tensor series_;
};

struct Cell {
  std::int64_t batch_size, hidden, days, workers;
};

Profile train(const Cell& cell, Device device, double seconds) {
  RunoffLstm model(cell.hidden);
  nn::move_to(model, device);
  nn::Adam adam(model);
  auto step = compile([&](const Batch& batch) {
    Tensor loss = mse_loss(model(batch), batch.flow);
    Gradients gradients = backward(loss);
    nn::clip_grad_norm(gradients, 1);
    adam.update(gradients);
    return loss;
  });
  data::Loader loader(Windows(cell.days), {.batch_size = cell.batch_size,
                                           .shuffle = true,
                                           .drop_last = true,
                                           .device = device,
                                           .workers = static_cast<int>(cell.workers)});
  const ProfilerOptions options{.timeline_spans = 0};
  const Profiler profiler(options);
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  for (std::int64_t steps = -options.warmup_steps;;) {
    for (const Batch& batch : loader) {
      step(batch);
      if (++steps >= kStepsPerRow && std::chrono::steady_clock::now() >= end)
        return profiler.profile();
    }
  }
}

std::vector<std::string> measure(const Cell& cell, Device device, double seconds) {
  const Ceilings ceilings = measure_ceilings(device);
  Profile profile = train(cell, device, seconds);
  profile.ceilings = ceilings;
  profile.machine.has_gpu = false;  // The device is the table's subject, and no mistake.
  const double rate = static_cast<double>(profile.steps) / profile.loop_seconds;
  return {fmt::to_string(cell.batch_size),
          fmt::to_string(cell.hidden),
          fmt::to_string(cell.days),
          fmt::to_string(cell.workers),
          fmt::format("{:.1f}", rate),
          fmt::format("{:.0f}", rate * static_cast<double>(cell.batch_size)),
          fmt::format("{:.1f}", 100 * profile.loader.wait_seconds / profile.loop_seconds),
          to_string(diagnose(profile).verdict().cause)};
}

/// Parses numbers from `least` to `most`, with commas between them. Any other text gives none.
std::vector<std::int64_t> numbers_in(std::string_view text, std::int64_t least, std::int64_t most) {
  std::vector<std::int64_t> numbers;
  for (const char *next = text.data(), *end = next + text.size();; ++next) {
    std::int64_t& number = numbers.emplace_back(-1);
    next = std::from_chars(next, end, number).ptr;
    if (number < least || number > most || (next != end && *next != ',')) return {};
    if (next == end) return numbers;
  }
}

/// A flag that lists the values of one axis of the grid.
class Axis {
 public:
  Axis(examples::CommandLine& command_line, const std::string& flag, std::string values,
       std::int64_t least, std::int64_t most, const std::string& help)
      : text_(std::move(values)), least_(least), most_(most) {
    command_line.add_checked(
        flag, text_, fmt::format("N,N,... (each from {} to {})", least, most),
        [=](const std::string& text) { return !numbers_in(text, least, most).empty(); }, help);
  }

  std::vector<std::int64_t> values() const { return numbers_in(text_, least_, most_); }

 private:
  std::string text_;
  std::int64_t least_, most_;
};

std::vector<Cell> grid(const Axis& batch_sizes, const Axis& hidden_sizes, const Axis& lengths,
                       const Axis& workers) {
  std::vector<Cell> cells;
  for (const std::int64_t batch_size : batch_sizes.values()) {
    for (const std::int64_t hidden : hidden_sizes.values()) {
      for (const std::int64_t days : lengths.values()) {
        for (const std::int64_t count : workers.values())
          cells.push_back({batch_size, hidden, days, count});
      }
    }
  }
  return cells;
}

}  // namespace

int run_table(int argc, const char* const* argv) {
  examples::CommandLine command_line("reprise-doctor table",
                                     "Trains an LSTM like the runoff example's at each size, and "
                                     "prints its steps a second as Markdown.");
  Axis batch_sizes(command_line, "--batch-size", "64,256", 1, kWindows, "Windows in a batch");
  Axis hidden_sizes(command_line, "--hidden", "64,128,256", 1, 1 << 16, "Hidden units");
  Axis lengths(command_line, "--seq-length", "90,365", 1, 1 << 20, "Days in a window");
  Axis workers(command_line, "--workers", "0,2", 0, 1024, "Of the loader");
  std::string device_name = "auto", precision = "auto", csv_path;
  double seconds = 1;
  examples::add_device_flag(command_line, device_name);
  command_line.add_choice("--precision", precision, "auto|fp32|tf32|bf16",
                          "Of products; auto takes REPRISE_PRECISION, or fp32");
  command_line.add("--seconds", seconds, 0, 3600, "The least time for each row");
  command_line.add("--csv", csv_path, "FILE", "Also write the table as CSV");
  return command_line.run(argc, argv, [&] {
    examples::check_output_path("--csv", csv_path);
    if (precision != "auto") set_precision(parse_precision(precision));
    const Device device = Device::parse(device_name);
    const std::vector<std::string> columns{"batch_size",  "hidden",        "seq_length", "workers",
                                           "steps_per_s", "samples_per_s", "wait_pct",   "verdict"};
    fmt::print("{}\n\n| {} |\n|--:|--:|--:|--:|--:|--:|--:|---|\n", banner(device),
               fmt::join(columns, " | "));
    std::string csv = fmt::format("{}\n", fmt::join(columns, ","));
    for (const Cell& cell : grid(batch_sizes, hidden_sizes, lengths, workers)) {
      const std::vector<std::string> row = measure(cell, device, seconds);
      fmt::print("| {} |\n", fmt::join(row, " | "));
      std::fflush(stdout);
      // Write the CSV after each row, so that running out of memory loses no earlier row.
      csv += fmt::format("{}\n", fmt::join(row, ","));
      if (!csv_path.empty()) examples::replace_file(csv_path, csv);
    }
  });
}

}  // namespace doctor
