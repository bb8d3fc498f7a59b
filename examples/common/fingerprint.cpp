// FNV-1a over bytes, tensors and files.
#include "common/fingerprint.h"

#include <fmt/format.h>

#include <fstream>
#include <sstream>

#include "reprise/core/ops/copy.h"

namespace examples {

using namespace reprise;

Fingerprint& Fingerprint::add(std::string_view bytes) {
  for (const char byte : bytes) hash_ = (hash_ ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return *this;
}

Fingerprint& Fingerprint::add(const Tensor& x) {
  if (!x.defined()) return add("undefined");
  add_numbers(std::span<const std::int64_t>(x.shape().begin(), x.shape().end()));
  const Tensor host = contiguous(x.to(Device::cpu()));
  detail::with_element_type(host.dtype(), [&]<class T>(T) { add_numbers(host.span<const T>()); });
  return *this;
}

Fingerprint& Fingerprint::add_files(
    std::int64_t count, const std::function<std::filesystem::path(std::int64_t)>& file) {
  constexpr std::int64_t kMostRead = 64;
  const std::int64_t every = (count + kMostRead - 1) / kMostRead;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::filesystem::path path = file(i);
    std::error_code ignored;  // The reader will say what is wrong with a file.
    add(fmt::format("{}/{}/", path.filename().string(), std::filesystem::file_size(path, ignored)));
    if (i % every != 0) continue;
    std::ostringstream contents;
    contents << std::ifstream(path, std::ios::binary).rdbuf();
    add(contents.view());
  }
  return *this;
}

}  // namespace examples
