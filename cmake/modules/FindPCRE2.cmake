# Debian's PCRE2 has no CMake package. This module is also installed, for the static library.
find_library(REPRISE_PCRE2_LIBRARY pcre2-8)
find_path(REPRISE_PCRE2_INCLUDE_DIR pcre2.h)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(PCRE2
  REQUIRED_VARS REPRISE_PCRE2_LIBRARY REPRISE_PCRE2_INCLUDE_DIR)

if(PCRE2_FOUND AND NOT TARGET PCRE2::8BIT)
  add_library(PCRE2::8BIT UNKNOWN IMPORTED)
  set_target_properties(PCRE2::8BIT PROPERTIES
    IMPORTED_LOCATION "${REPRISE_PCRE2_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${REPRISE_PCRE2_INCLUDE_DIR}")
endif()
