// Extracts PTX from the fat binaries that nvcc embeds in ELF object files.
#pragma once

#include <string_view>

namespace reprise::emulator {

/// The PTX in a fat binary, which is what nvcc embeds in an object file. Of several versions it is
/// the one for the oldest architecture from sm_80 on. Throws UnsupportedPtx if there is none.
std::string_view ptx_in_fatbin(const char* fatbin);

/// The fat binary in the bytes of an ELF object file, or null if the file has no device code.
const char* fatbin_in_object(std::string_view object);

}  // namespace reprise::emulator
