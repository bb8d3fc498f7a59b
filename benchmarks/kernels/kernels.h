// Single ops, called eagerly through the public API.
//
// A benchmark's name is <family>/<shape>/<contender>. The built-in shapes and a user's own are the
// same kind of text, and take the same path.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/harness.h"

namespace bench {

using Sizes = std::vector<std::int64_t>;

struct Family {
  /// As in "gemm/<m>x<n>x<k>/nt". The sizes are the numbers in the place of the <names>.
  std::string form;
  std::vector<Sizes> built_in;
  /// Registers the contenders for one shape, whose name is given. Baselines come first.
  std::function<void(const std::string&, const Sizes&)> add;
};

std::vector<Family> conv_families();
std::vector<Family> gemm_families();
std::vector<Family> hub_families();
std::vector<Family> layer_families();
std::vector<Family> sparse_families();
std::vector<Family> streaming_families();

/// The whole program.
int run_kernels(int argc, char** argv);

/// As `of_ops`, but it also reports its share of the device's ceiling.
Workload of_kernels(reprise::Device device, std::function<void()> ops);

using MakeOn = std::function<Workload(reprise::Device)>;

/// What the benchmark on a device is compared with. Empty for the vendor's kernel, if there is one.
struct Baselines {
  std::string cpu = {}, cuda = {};
};

/// Registers `name`/cpu and, given a GPU, `name`/cuda, where the tuner chooses. Before that one
/// come the tuner's candidates for the kernel named `job`, each forced, the vendor's first.
void add_on_devices(const std::string& name, const MakeOn& make, const Baselines& baselines = {},
                    const std::string& job = {});

}  // namespace bench
