# How the project's own targets are declared. None of these flags reaches a user's target.

function(reprise_set_flags target)
  # No contraction: every multiply-add is written out, so that neither fusion nor the device changes
  # a bit. Without traps and errno, GCC can vectorise selects and square roots.
  set(cxx -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
          -fno-trapping-math -fno-math-errno)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # Kernels join conditions with | and &, which do not branch and so vectorise.
    list(APPEND cxx -Wno-bitwise-conditional-parentheses -Wno-bitwise-instead-of-logical)
    # Clang 22 blames std::stable_sort's callers for what libstdc++ 12 does inside it.
    list(APPEND cxx -Wno-deprecated-declarations)
  endif()
  set(cuda --fmad=false --expt-relaxed-constexpr -lineinfo)
  if(REPRISE_WARNINGS_AS_ERRORS)
    list(APPEND cxx -Werror)
    list(APPEND cuda --Werror=all-warnings)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${cxx}>"
                                           "$<$<COMPILE_LANGUAGE:CUDA>:${cuda}>")
endfunction()

function(reprise_limit_exports target)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# The objects of a layer are the same, be it static or shared.
function(reprise_compile_as_layer target)
  target_include_directories(${target} PRIVATE src)
  target_link_libraries(${target} PRIVATE fmt::fmt)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE
    # A section for each function lets a linker drop the parts of a unit that a program never calls.
    "$<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition;-ffunction-sections;-fdata-sections>")
  reprise_set_flags(${target})
endfunction()

# A layer sees its own headers and those of the layers that it depends on, and no others. It is
# static or shared as BUILD_SHARED_LIBS says.
function(reprise_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "DEPENDS")
  set(target reprise_${name})
  add_library(${target})
  add_library(reprise::${name} ALIAS ${target})
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/reprise/${name}/*.h)
  target_sources(${target} PUBLIC FILE_SET HEADERS BASE_DIRS include FILES ${headers})
  target_link_libraries(${target} PUBLIC ${layer_DEPENDS})
  target_compile_features(${target} PUBLIC cxx_std_20)
  reprise_compile_as_layer(${target})
  if(BUILD_SHARED_LIBS)
    set_target_properties(${target} PROPERTIES DEFINE_SYMBOL "" VERSION ${reprise_VERSION}
                          SOVERSION ${reprise_VERSION_MAJOR}.${reprise_VERSION_MINOR})
    reprise_limit_exports(${target})
  endif()
endfunction()

# reprise::reprise, which users link: every layer, and <reprise/reprise.h>.
function(reprise_add_umbrella)
  set(include_dir ${PROJECT_BINARY_DIR}/include)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/reprise.h.in ${include_dir}/reprise/reprise.h @ONLY)
  add_library(reprise INTERFACE)
  add_library(reprise::reprise ALIAS reprise)
  target_sources(reprise INTERFACE FILE_SET HEADERS BASE_DIRS ${include_dir}
                 FILES ${include_dir}/reprise/reprise.h)
  list(TRANSFORM ARGN PREPEND reprise:: OUTPUT_VARIABLE layers)
  target_link_libraries(reprise INTERFACE ${layers})
endfunction()
