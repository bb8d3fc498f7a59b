// TensorBoard events in the TFRecord format. A record is a length, its checksum, an Event message
// of protocol buffers, and the message's checksum. Three small messages do not warrant the protobuf
// library.
#include "state/event_file.h"

#include <array>
#include <bit>

namespace reprise::detail {
namespace {

// Field numbers, from TensorBoard's event.proto and summary.proto.
constexpr int kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7;
constexpr int kSummaryValue = 1, kValueTag = 1, kSimpleValue = 2;
constexpr int kSessionStatus = 1, kSessionStart = 1;

enum class Wire : std::uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

template <class T>
std::string bytes_of(T value) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  return {bytes.begin(), bytes.end()};
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  bytes.push_back(static_cast<char>(value));
  return bytes;
}

std::string field(int number, Wire wire, const std::string& encoded) {
  return varint(number << 3 | static_cast<int>(wire)) + encoded;
}

std::string nested(int number, std::string_view bytes) {
  return field(number, Wire::bytes, varint(bytes.size()).append(bytes));
}

/// CRC-32C, which is not zlib's, rotated and offset as the format asks.
std::string checksum(std::string_view bytes) {
  constexpr std::uint32_t kPolynomial = 0x82F63B78, kOffset = 0xA282EAD8;
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * kPolynomial;
  }
  return bytes_of(std::rotr(~crc, 15) + kOffset);
}

std::string record(double time, std::int64_t step, const std::string& content) {
  const std::string event = field(kWallTime, Wire::fixed64, bytes_of(time)) +
                            field(kStep, Wire::varint, varint(step)) + content;
  const std::string length = bytes_of<std::uint64_t>(event.size());
  return length + checksum(length) + event + checksum(event);
}

}  // namespace

std::string version_event(double time) {
  return record(time, 0, nested(kFileVersion, "brain.Event:2"));
}

std::string restart_event(double time, std::int64_t step) {
  return record(time, step,
                nested(kSessionLog, field(kSessionStatus, Wire::varint, varint(kSessionStart))));
}

std::string scalar_event(double time, std::int64_t step, std::string_view name, float value) {
  const std::string scalar =
      nested(kValueTag, name) + field(kSimpleValue, Wire::fixed32, bytes_of(value));
  return record(time, step, nested(kSummary, nested(kSummaryValue, scalar)));
}

}  // namespace reprise::detail
