# Unity builds. Most of a small file's compile time goes into parsing headers, so the sources of a
# folder are compiled as one translation unit. CMake's own UNITY_BUILD cannot do that for CUDA, for
# Highway's kernels, or with flags of a folder's own.

option(REPRISE_UNITY "Compile the sources of each folder as one file" ON)

# Sets `out` to a generated file that includes the others.
function(_reprise_unite out target kind)
  list(GET ARGN 0 first)
  file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR} ${first})
  string(REGEX REPLACE "[./]+" "-" name ${name})
  cmake_path(GET first EXTENSION LAST_ONLY suffix)
  # With "UnifiedSource" in the name, Clang's analyzer also examines the files that are included.
  set(file UnifiedSource-${target}-${name}${suffix})

  set(text "")
  foreach(source IN LISTS ARGN)
    file(RELATIVE_PATH source ${reprise_SOURCE_DIR} ${source})
    string(APPEND text "#include \"${source}\"  // NOLINT\n")
  endforeach()
  if(kind STREQUAL "highway") # Highway includes this file again for each instruction set.
    set(again "#undef HWY_TARGET_INCLUDE\n#define HWY_TARGET_INCLUDE \"${file}\"\n")
    set(text "#include \"cpu/runtime/targets.h\"\n${again}#include <hwy/foreach_target.h>\n${text}${again}")
  endif()

  set(path ${CMAKE_CURRENT_BINARY_DIR}/${file})
  file(CONFIGURE OUTPUT ${path} CONTENT "${text}" @ONLY)
  set_property(SOURCE ${path} TARGET_DIRECTORY ${target}
               PROPERTY INCLUDE_DIRECTORIES ${reprise_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
  # GCC takes an included source for a header, whose classes must not hold types local to a file.
  set_property(SOURCE ${path} TARGET_DIRECTORY ${target}
               PROPERTY COMPILE_OPTIONS $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  set(${out} ${path} PARENT_SCOPE)
endfunction()

# reprise_add_unit(<target> <pattern>... [EXCEPT <regex>] [OPTIONS <flag>...] [NOT_FOR_GCN])
#
# Adds the files that match the patterns as one translation unit, or one for each kind of source:
# C++, CUDA, and kernels that Highway compiles. Names that are local to a file must not clash.
# NOT_FOR_GCN marks code that the default example never calls, which its first build leaves out.
function(reprise_add_unit target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NOT_FOR_GCN" "EXCEPT" "OPTIONS")
  if(arg_NOT_FOR_GCN AND NOT REPRISE_WHOLE_LIBRARY)
    return()
  endif()
  file(GLOB files CONFIGURE_DEPENDS ${arg_UNPARSED_ARGUMENTS})
  if(arg_EXCEPT)
    list(FILTER files EXCLUDE REGEX "/(${arg_EXCEPT})[^/]*$")
  endif()
  if(NOT files)
    message(FATAL_ERROR "reprise_add_unit: no file matches ${arg_UNPARSED_ARGUMENTS}.")
  endif()

  foreach(file IN LISTS files)
    file(STRINGS ${file} uses_highway REGEX "<hwy/foreach_target.h>" LIMIT_COUNT 1)
    if(uses_highway)
      list(APPEND of_highway ${file})
    elseif(file MATCHES "[.]cu$")
      list(APPEND of_cuda ${file})
    else()
      list(APPEND of_plain ${file})
    endif()
  endforeach()
  foreach(kind highway cuda plain)
    set(sources ${of_${kind}})
    list(LENGTH sources count)
    if(REPRISE_UNITY AND count GREATER 1)
      _reprise_unite(sources ${target} ${kind} ${sources})
    endif()
    target_sources(${target} PRIVATE ${sources})
    set_property(SOURCE ${sources} TARGET_DIRECTORY ${target}
                 APPEND PROPERTY COMPILE_OPTIONS ${arg_OPTIONS})
  endforeach()
endfunction()

# OPTIONS for code that is on no hot path, where full optimisation would only slow the build.
set(REPRISE_PLUMBING $<$<CONFIG:Release>:-O1>)

# OPTIONS for the parsers of files, which the preset `fuzz` alone instruments and optimises.
if(REPRISE_FUZZ)
  set(REPRISE_PARSER -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
                     -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
endif()
