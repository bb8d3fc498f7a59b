# Every preset declares the harness, so that it is linted. Only the preset `fuzz` builds it.
# The examples' readers come without their libraries, which would add a minute to the build.
set(examples ${PROJECT_SOURCE_DIR}/examples)
add_library(fuzz_objects OBJECT EXCLUDE_FROM_ALL
  data_targets.cpp example_targets.cpp main.cpp tensor_targets.cpp ../support/files.cpp
  ${examples}/runoff/config_file.cpp ${examples}/trajectory/recording.cpp)
target_include_directories(fuzz_objects PRIVATE .. ${examples})
target_compile_definitions(fuzz_objects PRIVATE
                           REPRISE_FIXTURES_DIR="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_link_libraries(fuzz_objects PUBLIC reprise::data reprise::nn fmt::fmt JPEG::JPEG
                                          yaml-cpp::yaml-cpp ZLIB::ZLIB)
reprise_set_flags(fuzz_objects)
if(NOT REPRISE_FUZZ)
  return()
endif()

# Only the parsers are instrumented and optimised, which keeps the build short.
set(instrumented -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
                 -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
function(instrument layer pattern)
  get_target_property(sources reprise_${layer} SOURCES)
  list(FILTER sources INCLUDE REGEX "^src/(${pattern})")
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/${layer}/)
  set_property(SOURCE ${sources} TARGET_DIRECTORY reprise_${layer}
               APPEND PROPERTY COMPILE_OPTIONS ${instrumented})
endfunction()
instrument(core "files/|profile/(files|json)")
instrument(nn "checkpoint|pruned_state")
instrument(data "csv/|graph/|images/(cifar|decode|femnist|idx|jpeg|png)|io/|pickle/|sites/|text/")
set_property(SOURCE ${examples}/runoff/config_file.cpp ${examples}/trajectory/recording.cpp
             APPEND PROPERTY COMPILE_OPTIONS ${instrumented})

add_executable(fuzz)
target_link_libraries(fuzz PRIVATE fuzz_objects)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer,address,undefined)
