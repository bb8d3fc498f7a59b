# Every preset declares the harness, so that it is linted. Only the preset `fuzz` builds it.
# The examples' readers come without their libraries, which would add a minute to the build.
set(examples ${PROJECT_SOURCE_DIR}/examples)
add_library(fuzz_objects OBJECT EXCLUDE_FROM_ALL)
reprise_add_unit(fuzz_objects *.cpp ../support/files.cpp)
reprise_add_unit(fuzz_objects ${examples}/runoff/support/config_file.cpp
                 ${examples}/trajectory/support/recording.cpp OPTIONS ${REPRISE_PARSER})
target_include_directories(fuzz_objects PRIVATE .. ${examples})
target_compile_definitions(fuzz_objects PRIVATE
                           REPRISE_FIXTURES_DIR="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_link_libraries(fuzz_objects PUBLIC reprise::data reprise::nn fmt::fmt JPEG::JPEG
                                          yaml-cpp::yaml-cpp ZLIB::ZLIB)
reprise_set_flags(fuzz_objects)
if(NOT REPRISE_FUZZ)
  return()
endif()

add_executable(fuzz)
target_link_libraries(fuzz PRIVATE fuzz_objects)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer,address,undefined)
