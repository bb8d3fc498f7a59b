// Writes the autotuner's log, as JSON Lines, to the file that REPRISE_CUDA_LOG names.
#include "cuda/tuner/tuner_log.h"

#include <cstdlib>
#include <fstream>
#include <mutex>
#include <nlohmann/json.hpp>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail::cuda {
namespace {

using Json = nlohmann::ordered_json;

const char* log_path() {
  static const char* const path = std::getenv("REPRISE_CUDA_LOG");
  return path;
}

/// The file is closed after each line, so that a crash loses none.
void append(const Json& line) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::ofstream file(log_path(), std::ios::app);
  file << line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n' << std::flush;
  if (!file)
    fail("REPRISE_CUDA_LOG: cannot write to {}. Name a file in a folder that exists.", log_path());
}

}  // namespace

bool is_logging() { return log_path() != nullptr && *log_path() != '\0'; }

void log_benchmark(std::string_view job, std::string_view operands, std::string_view winner,
                   std::span<const BenchmarkEntry> entries) {
  if (!is_logging()) return;
  Json candidates = Json::array();
  for (const BenchmarkEntry& each : entries) {
    Json& entry = candidates.emplace_back(Json{{"name", each.prepared.variant}});
    entry["scratch_bytes"] = each.prepared.scratch_bytes;
    if (each.seconds) entry["microseconds"] = 1e6 * *each.seconds;
    if (!each.fault.empty()) entry["dropped"] = each.fault;
  }
  append({{"job", job}, {"operands", operands}, {"winner", winner}, {"candidates", candidates}});
}

void log_answer(std::string_view call, std::string_view question, std::string_view answer) {
  if (is_logging()) append({{"call", call}, {"question", question}, {"answer", answer}});
}

}  // namespace reprise::detail::cuda
