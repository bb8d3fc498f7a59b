#include "common/saved_texts.h"

#include <cstdint>

#include "reprise/core/creation.h"

namespace examples {

reprise::Tensor pack_texts(const std::vector<std::string>& texts) {
  std::vector<std::uint8_t> bytes;
  for (const std::string& text : texts) {
    bytes.insert(bytes.end(), text.begin(), text.end());
    bytes.push_back(0);
  }
  return reprise::tensor(bytes);
}

std::vector<std::string> unpack_texts(const reprise::Tensor& bytes) {
  std::vector<std::string> texts(1);
  for (const std::uint8_t byte : bytes.to_vector<std::uint8_t>()) {
    if (byte == 0) {
      texts.emplace_back();
    } else {
      texts.back() += static_cast<char>(byte);
    }
  }
  texts.pop_back();
  return texts;
}

}  // namespace examples
