#include "runoff/output.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <ctime>
#include <fstream>
#include <system_error>

#include "common/write_file.h"
#include "reprise/kernels/error.h"
#include "runoff/hydrograph.h"

namespace examples::runoff {
namespace {

namespace fs = std::filesystem;
using reprise::Error;

template <class Write>
void stream_to_file(const fs::path& path, const Write& write) {
  std::ofstream file(path, std::ios::binary);
  write(file);
  file.close();
  if (file) return;
  throw Error(fmt::format("{}: cannot write it: {}.", path.string(),
                          std::generic_category().message(errno)));
}

/// Runs that start in the same second get a folder each.
fs::path create_run_folder(const Options& options, std::error_code& error) {
  std::string name = options.experiment;
  std::ranges::replace(name, '/', '_');
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  name += fmt::format("_{:%d%m_%H%M%S}", *localtime_r(&now, &local));

  const fs::path parent = options.run_folder;
  fs::create_directories(parent, error);
  fs::path folder = parent / name;
  for (int number = 2; !error && !fs::create_directory(folder, error); ++number) {
    folder = parent / fmt::format("{}_{}", name, number);
  }
  return folder;
}

/// A gap is an empty field.
template <class Number>
std::string field_of(Number value) {
  return std::isnan(value) ? "" : fmt::to_string(value);
}

std::string field_of(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace

fs::path make_output_folder(const Options& options) {
  if (!options.run.leads()) return {};
  fs::path folder = options.output;
  if (!folder.empty()) {
    make_folder(folder);
  } else if (options.config.empty() || (!options.run_dir.empty() && options.run.epochs == 0)) {
    fmt::print("output: none (pass --output for scores, predictions, hydrographs and weights)\n");
    return {};
  } else {
    std::error_code error;
    folder = create_run_folder(options, error);
    // People run from the data's folder, which is often read-only.
    if (error) {
      fmt::print("output: none, since no folder can be made in {}: {} (pass --output)\n",
                 options.run_folder, error.message());
      return {};
    }
  }
  fmt::print("output: {}\n", folder.string());
  return folder;
}

void write_scores(const fs::path& file, std::span<const Simulation> simulations,
                  std::span<const Metric> metrics) {
  stream_to_file(file, [&](std::ostream& out) {
    out << "basin";
    for (const Metric& metric : metrics) out << ',' << metric.name;
    for (const Simulation& simulation : simulations) {
      out << '\n' << field_of(simulation.basin);
      for (const Metric& metric : metrics) out << ',' << field_of(metric(simulation.agreement));
    }
    out << '\n';
  });
}

void write_predictions(const fs::path& file, std::span<const Simulation> simulations) {
  stream_to_file(file, [&](std::ostream& out) {
    out << "basin,date,observed,simulated\n";
    for (const Simulation& simulation : simulations) {
      const std::string basin = field_of(simulation.basin);
      for (std::int64_t day = 0; day < simulation.period.days(); ++day) {
        out << fmt::format("{},{},{},{}\n", basin, to_string(simulation.period.first + day),
                           field_of(simulation.observed[day]), field_of(simulation.simulated[day]));
      }
    }
  });
}

void write_hydrographs(const fs::path& folder, std::span<const Simulation> simulations,
                       const std::string& quantity) {
  make_folder(folder);
  for (const Simulation& simulation : simulations) {
    stream_to_file(folder / (simulation.basin + ".svg"),
                   [&](std::ostream& out) { out << draw_hydrograph(simulation, quantity); });
  }
}

}  // namespace examples::runoff
