// The versions of the CUDA driver, the runtime and NVIDIA's libraries.
#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cusparse.h>
#include <fmt/format.h>

#include "cuda/vendor/vendor_library.h"
#include "reprise/kernels/detail/probes.h"

namespace reprise::detail::cuda {
namespace {

constexpr const char* kMissing = "not found";
constexpr int kCudnnMajor = 9;

std::string cuda_version(int version) {
  return version == 0 ? kMissing : fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
}

/// All three libraries answer the same call, which needs no handle and so no GPU.
std::string library_version(std::string_view name, int major) {
  VendorLibrary library(name, major);
  auto* const get =
      library.find<int(libraryPropertyType, int*)>(fmt::format("{}GetProperty", name).c_str());
  if (get == nullptr) return kMissing;
  const auto part = [&](libraryPropertyType type) {
    int value = 0;
    get(type, &value);
    return value;
  };
  return fmt::format("{}.{}.{}", part(MAJOR_VERSION), part(MINOR_VERSION), part(PATCH_LEVEL));
}

}  // namespace

std::vector<std::pair<std::string, std::string>> versions() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  return {{"driver", cuda_version(driver)},
          {"runtime", cuda_version(CUDART_VERSION)},
          {"cuBLASLt", library_version("cublasLt", CUBLAS_VER_MAJOR)},
          {"cuSPARSE", library_version("cusparse", CUSPARSE_VER_MAJOR)},
          {"cuDNN", library_version("cudnn", kCudnnMajor)}};
}

}  // namespace reprise::detail::cuda
