// Parses fat binaries. NVIDIA does not document the format, so the headers here have only the few
// fields that locate the PTX.
#include "ptx/fatbin.h"

#include <elf.h>

#include <cstdint>
#include <cstring>
#include <limits>

#include "isa/statement.h"

namespace reprise::emulator {
namespace {

constexpr std::uint32_t kFatbinMagic = 0xba55ed50;
constexpr std::uint16_t kPtxKind = 1;

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_bytes;
  std::uint64_t entry_bytes;
};

struct EntryHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_bytes;
  std::uint64_t payload_bytes;
  std::uint32_t compressed_bytes;
  std::uint32_t unused[2];
  std::uint32_t architecture;
};

template <class T>
T read(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

}  // namespace

std::string_view ptx_in_fatbin(const char* fatbin) {
  const auto header = read<FatbinHeader>(fatbin);
  if (header.magic != kFatbinMagic) throw UnsupportedPtx("not a fat binary");

  std::string_view best;
  auto best_distance = std::numeric_limits<std::uint64_t>::max();
  const char* const entries = fatbin + header.header_bytes;
  for (const char* at = entries; at < entries + header.entry_bytes;) {
    const auto entry = read<EntryHeader>(at);
    const std::string_view payload(at + entry.header_bytes, entry.payload_bytes);
    at += entry.header_bytes + entry.payload_bytes;
    const std::uint32_t distance = entry.architecture - 80;  // Below 80 wraps, and comes last.
    if (entry.kind == kPtxKind && entry.compressed_bytes == 0 && distance < best_distance) {
      best = payload.substr(0, payload.find('\0'));
      best_distance = distance;
    }
  }
  if (best.empty()) {
    throw UnsupportedPtx(
        "no readable PTX: compile for a virtual architecture, and with --no-compress, which "
        "reprise_emulate_kernels() adds");
  }
  return best;
}

const char* fatbin_in_object(std::string_view object) {
  if (object.size() < sizeof(Elf64_Ehdr) || !object.starts_with(ELFMAG)) {
    throw UnsupportedPtx("not an ELF object file");
  }
  const auto elf = read<Elf64_Ehdr>(&object.front());
  const auto section = [&](std::size_t index) {
    return read<Elf64_Shdr>(&object.at(elf.e_shoff + index * elf.e_shentsize));
  };
  const std::size_t names = section(elf.e_shstrndx).sh_offset;
  for (std::size_t index = 0; index < elf.e_shnum; ++index) {
    if (std::strcmp(&object.at(names + section(index).sh_name), ".nv_fatbin") == 0) {
      return &object.at(section(index).sh_offset);
    }
  }
  return nullptr;
}

}  // namespace reprise::emulator
