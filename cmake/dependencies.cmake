# Third-party libraries: the system's where it has them, and otherwise a release pinned by hash.
# Either way their headers are SYSTEM includes, so our warnings do not apply to them.

include(FetchContent)
list(PREPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR}/modules)

# reprise_note_dependency(<target> {FIND <call>... [DEBIAN <package>] | HEADER_ONLY})
#
# Tells package/install.cmake how users of the static library come by <target>. A call is the
# arguments of a find_package, as one string.
function(reprise_note_dependency target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HEADER_ONLY" "DEBIAN" "FIND")
  if(arg_HEADER_ONLY)
    set(arg_FIND HEADER_ONLY)
  endif()
  set_property(GLOBAL PROPERTY REPRISE_FIND_${target} ${arg_FIND})
  set_property(GLOBAL PROPERTY REPRISE_DEBIAN_${target} ${arg_DEBIAN})
endfunction()

# reprise_dependency(<package> TARGET <target> [MINIMUM <version>] URL <url> SHA256 <hash>
#                    [PROJECT <name>] [HEADERS <folder>] [OPTIONS <name>=<value>...]
#                    [FIND_MODULE] [FIND_HEADER <file>] [BUILT_AS <target>] [DEBIAN <package>])
#
# PROJECT is the name to fetch it under, if that is not the package's. HEADERS marks a header-only
# library, whose own build is then never run. OPTIONS configure the build of any other.
# A library that installs no CMake package is found by CMake's FIND_MODULE or by a FIND_HEADER.
# BUILT_AS is what its own build calls the target, if that is not TARGET without the namespace.
# DEBIAN is what the .deb of the static library depends on for it.
function(reprise_dependency package)
  cmake_parse_arguments(PARSE_ARGV 1 arg "FIND_MODULE"
    "TARGET;MINIMUM;URL;SHA256;PROJECT;HEADERS;FIND_HEADER;BUILT_AS;DEBIAN" "OPTIONS")
  string(JOIN " " wanted ${package} ${arg_MINIMUM})
  if(arg_HEADERS)
    reprise_note_dependency(${arg_TARGET} HEADER_ONLY)
  else()
    reprise_note_dependency(${arg_TARGET} FIND ${wanted} DEBIAN ${arg_DEBIAN})
  endif()

  if(TARGET ${arg_TARGET}) # A project that embeds Reprise has brought its own.
    return()
  endif()
  if(arg_FIND_HEADER)
    find_path(${package}_INCLUDE_DIR ${arg_FIND_HEADER} PATH_SUFFIXES ${package})
    if(${package}_INCLUDE_DIR)
      add_library(${arg_TARGET} INTERFACE IMPORTED)
      target_include_directories(${arg_TARGET} INTERFACE ${${package}_INCLUDE_DIR})
      return()
    endif()
  elseif(arg_FIND_MODULE)
    find_package(${package} ${arg_MINIMUM} MODULE QUIET)
  else()
    find_package(${package} ${arg_MINIMUM} CONFIG QUIET)
    if(${package}_VERSION AND NOT arg_HEADERS) # Our objects need this release's binary interface.
      math(EXPR next "${${package}_VERSION_MAJOR} + 1")
      reprise_note_dependency(${arg_TARGET} DEBIAN ${arg_DEBIAN}
                              FIND "${package} ${${package}_VERSION}...<${next} CONFIG")
    endif()
  endif()
  string(REGEX REPLACE ".*::" "" plain_name ${arg_TARGET})
  if(${package}_FOUND)
    if(NOT TARGET ${arg_TARGET}) # Some projects had no namespace in older releases.
      add_library(${arg_TARGET} ALIAS ${plain_name})
    endif()
    return()
  endif()

  message(STATUS "Reprise: ${wanted} is not installed, so it comes from ${arg_URL}")
  if(NOT arg_PROJECT)
    set(arg_PROJECT ${package})
  endif()
  if(arg_HEADERS)
    set(skip_build SOURCE_SUBDIR no-such-folder)
  endif()
  FetchContent_Declare(${arg_PROJECT} URL ${arg_URL} URL_HASH SHA256=${arg_SHA256}
                       DOWNLOAD_EXTRACT_TIMESTAMP OFF SYSTEM ${skip_build})

  # These variables end with this function, and the policies let them override the library's cache.
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(BUILD_SHARED_LIBS OFF)
  set(BUILD_TESTING OFF)
  foreach(option IN LISTS arg_OPTIONS)
    string(REPLACE "=" ";" name_and_value ${option})
    set(${name_and_value})
  endforeach()
  FetchContent_MakeAvailable(${arg_PROJECT})

  if(arg_HEADERS)
    FetchContent_GetProperties(${arg_PROJECT} SOURCE_DIR source)
    add_library(${arg_TARGET} INTERFACE IMPORTED)
    target_include_directories(${arg_TARGET} INTERFACE ${source}/${arg_HEADERS})
  elseif(arg_BUILT_AS)
    add_library(${arg_TARGET} ALIAS ${arg_BUILT_AS})
  elseif(NOT TARGET ${arg_TARGET}) # Some projects add their namespace only when installed.
    add_library(${arg_TARGET} ALIAS ${plain_name})
  endif()
endfunction()

# The names of the libraries to pkg-config.
foreach(pair fmt::fmt=fmt hwy::hwy=libhwy utf8proc::utf8proc=libutf8proc ZLIB::ZLIB=zlib
             PCRE2::8BIT=libpcre2-8 JPEG::JPEG=libjpeg PNG::PNG=libpng)
  string(REPLACE "=" ";" pair ${pair})
  set_property(GLOBAL PROPERTY REPRISE_PKG_CONFIG_${pair})
endforeach()

find_package(Threads REQUIRED)
reprise_note_dependency(Threads::Threads FIND Threads)
if(REPRISE_WITH_CUDA) # The runtime must be of the compiler's major release, and no older.
  reprise_note_dependency(CUDA::cudart_static FIND "CUDAToolkit ${CUDAToolkit_VERSION_MAJOR} EXACT"
                          "CUDAToolkit ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR}")
endif()

reprise_dependency(hwy TARGET hwy::hwy MINIMUM 1.0.3 DEBIAN libhwy-dev
  URL https://github.com/google/highway/archive/refs/tags/1.4.0.tar.gz
  SHA256 e72241ac9524bb653ae52ced768b508045d4438726a303f10181a38f764a453c
  OPTIONS HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_INSTALL=OFF
          HWY_ENABLE_TESTS=OFF)

reprise_dependency(Eigen3 TARGET Eigen3::Eigen MINIMUM 3.4 HEADERS .
  URL https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz
  SHA256 8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72)

reprise_dependency(fmt TARGET fmt::fmt MINIMUM 9 DEBIAN libfmt-dev
  URL https://github.com/fmtlib/fmt/archive/12.2.0.tar.gz
  SHA256 8b852bb5aa6e7d8564f9e81394055395dd1d1936d38dfd3a17792a02bebd7af0
  OPTIONS FMT_INSTALL=OFF FMT_MODULE=OFF)

reprise_dependency(nlohmann_json TARGET nlohmann_json::nlohmann_json MINIMUM 3.11 HEADERS include
  URL https://github.com/nlohmann/json/archive/v3.12.0.tar.gz
  SHA256 4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)

reprise_dependency(utf8proc TARGET utf8proc::utf8proc FIND_MODULE DEBIAN libutf8proc-dev
  URL https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.11.3.tar.gz
  SHA256 abfed50b6d4da51345713661370290f4f4747263ee73dc90356299dfc7990c78
  OPTIONS UTF8PROC_INSTALL=OFF)

reprise_dependency(PCRE2 TARGET PCRE2::8BIT FIND_MODULE BUILT_AS pcre2-8-static DEBIAN libpcre2-dev
  URL https://github.com/PCRE2Project/pcre2/releases/download/pcre2-10.42/pcre2-10.42.tar.gz
  SHA256 c33b418e3b936ee3153de2c61cc638e7e4fe3156022a5c77d0711bcbb9d64f1f
  OPTIONS CMAKE_POLICY_VERSION_MINIMUM=3.5 PCRE2_BUILD_PCRE2GREP=OFF PCRE2_BUILD_TESTS=OFF
          PCRE2_SHOW_REPORT=OFF PCRE2_STATIC_PIC=ON PCRE2_SUPPORT_JIT=ON)
FetchContent_GetProperties(PCRE2 POPULATED pcre2_is_fetched BINARY_DIR pcre2_built)
if(pcre2_is_fetched) # That release has no option to leave out its own installation.
  set_property(DIRECTORY ${pcre2_built} PROPERTY EXCLUDE_FROM_ALL ON)
endif()

reprise_dependency(ZLIB TARGET ZLIB::ZLIB MINIMUM 1.2.11 FIND_MODULE BUILT_AS zlibstatic
  DEBIAN zlib1g-dev
  URL https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
  SHA256 9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23
  OPTIONS ZLIB_BUILD_EXAMPLES=OFF SKIP_INSTALL_ALL=ON)
FetchContent_GetProperties(ZLIB POPULATED zlib_is_fetched
                           SOURCE_DIR zlib_source BINARY_DIR zlib_built)
if(zlib_is_fetched) # One of its two headers is generated.
  target_include_directories(zlibstatic SYSTEM INTERFACE ${zlib_source} ${zlib_built})
endif()

# These two are never downloaded, since libjpeg-turbo cannot be built inside another project.
find_package(JPEG QUIET)
if(NOT zlib_is_fetched)
  find_package(PNG 1.6 QUIET)
endif()
if(JPEG_FOUND AND PNG_FOUND)
  set(REPRISE_WITH_IMAGE_LIBRARIES ON)
  reprise_note_dependency(JPEG::JPEG FIND JPEG DEBIAN libjpeg-dev)
  reprise_note_dependency(PNG::PNG FIND PNG DEBIAN libpng-dev)
else()
  set(REPRISE_WITH_IMAGE_LIBRARIES OFF)
endif()
message(STATUS "Reprise: JPEG and PNG ${REPRISE_WITH_IMAGE_LIBRARIES}")

# Benchmarks and tests build the examples too.
if(REPRISE_BUILD_EXAMPLES OR REPRISE_BUILD_BENCHMARKS OR REPRISE_BUILD_TESTS)
  reprise_dependency(CLI11 TARGET CLI11::CLI11 MINIMUM 2.1 HEADERS include
    URL https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz
    SHA256 46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da)
  # Its build asks for the policies of CMake 3.4, which CMake 4 has dropped.
  reprise_dependency(yaml-cpp TARGET yaml-cpp::yaml-cpp MINIMUM 0.7
    URL https://github.com/jbeder/yaml-cpp/archive/refs/tags/0.8.0.tar.gz
    SHA256 fbe74bbdcee21d656715688706da3c8becfd946d92cd44705cc6098bb23b3a16
    OPTIONS CMAKE_POLICY_VERSION_MINIMUM=3.5 YAML_CPP_BUILD_CONTRIB=OFF YAML_CPP_BUILD_TOOLS=OFF
            YAML_CPP_FORMAT_SOURCE=OFF YAML_CPP_INSTALL=OFF)
  FetchContent_GetProperties(yaml-cpp POPULATED yaml_is_fetched)
  if(yaml_is_fetched) # That release lacks an #include that GCC 15 needs.
    target_compile_options(yaml-cpp PRIVATE "SHELL:-include cstdint")
  endif()
endif()

if(REPRISE_BUILD_TESTS)
  if(NOT REPRISE_WITH_IMAGE_LIBRARIES)
    message(FATAL_ERROR "Reprise: the tests need libjpeg-turbo and libpng (libjpeg-dev, libpng-dev)")
  endif()
  reprise_dependency(GTest TARGET GTest::gmock MINIMUM 1.12 PROJECT googletest
    URL https://github.com/google/googletest/archive/refs/tags/v1.18.0.tar.gz
    SHA256 6e3191c1455468b3fc35a417fb565c1c5071aee1b7e7f85e30cf48a98d37d8b5
    OPTIONS INSTALL_GTEST=OFF)
  # For the test of dlpack.h. A program that includes that header brings its own.
  reprise_dependency(dlpack TARGET dlpack::dlpack FIND_HEADER dlpack/dlpack.h HEADERS include
    URL https://github.com/dmlc/dlpack/archive/refs/tags/v1.3.tar.gz
    SHA256 f3d567f885f6c142183afc91a58873b31d0e0b36faa2e45c232b98c74596404f)
  if(NOT CMAKE_CROSSCOMPILING) # A cross build runs only the tests of kernels.
    reprise_dependency(rapidcheck TARGET rapidcheck::rapidcheck
      URL https://github.com/emil-e/rapidcheck/archive/a5724ea5b0b00147109b0605c377f1e54c353ba2.tar.gz
      SHA256 9a754942f99027c66c0aed14a684cd4a36b28ab232d9079473d427d09af57871
      OPTIONS CMAKE_POLICY_VERSION_MINIMUM=3.5)
  endif()
endif()

if(REPRISE_BUILD_BENCHMARKS)
  reprise_dependency(benchmark TARGET benchmark::benchmark MINIMUM 1.7
    URL https://github.com/google/benchmark/archive/v1.9.5.tar.gz
    SHA256 9631341c82bac4a288bef951f8b26b41f69021794184ece969f8473977eaa340
    OPTIONS BENCHMARK_ENABLE_INSTALL=OFF BENCHMARK_ENABLE_TESTING=OFF BENCHMARK_ENABLE_WERROR=OFF)
endif()
