# Debian's utf8proc has no CMake package. This module is also installed, for the static library.
find_library(REPRISE_UTF8PROC_LIBRARY utf8proc)
find_path(REPRISE_UTF8PROC_INCLUDE_DIR utf8proc.h)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(utf8proc
  REQUIRED_VARS REPRISE_UTF8PROC_LIBRARY REPRISE_UTF8PROC_INCLUDE_DIR)

if(utf8proc_FOUND AND NOT TARGET utf8proc::utf8proc)
  add_library(utf8proc::utf8proc UNKNOWN IMPORTED)
  set_target_properties(utf8proc::utf8proc PROPERTIES
    IMPORTED_LOCATION "${REPRISE_UTF8PROC_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${REPRISE_UTF8PROC_INCLUDE_DIR}")
endif()
