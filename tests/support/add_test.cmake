# reprise_add_test(<name> SOURCES <pattern>... [LIBRARIES <target>...] [LABELS <label>...]
#                  [ENVIRONMENT <name=value>...] [EVERY_DEVICE | CUDA_ONLY])
#
# Builds bin/tests/<name>_test from GoogleTest sources, with the core layer and tests/support. CTest
# runs the whole program once on each device: as <name>.cpu and, if it is for GPUs too, as
# <name>.gpu and <name>.emulated. The sources are one unit of the target <name>_test_objects.
function(reprise_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "EVERY_DEVICE;CUDA_ONLY" ""
                        "SOURCES;LIBRARIES;LABELS;ENVIRONMENT")
  if(test_CUDA_ONLY AND NOT REPRISE_WITH_CUDA)
    return()
  endif()

  set(objects ${name}_test_objects)
  add_library(${objects} OBJECT)
  reprise_add_unit(${objects} ${test_SOURCES})
  target_link_libraries(${objects} PUBLIC reprise_test_support ${test_LIBRARIES})
  reprise_set_flags(${objects})
  # The time goes into the library, and optimising GoogleTest's macros triples the build.
  target_compile_options(${objects} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)

  reprise_link_test(${name}_test ${objects} reprise_test_native)
  set(environment ENVIRONMENT ${test_ENVIRONMENT})
  if(NOT test_CUDA_ONLY)
    reprise_run_test(${name}.cpu ${name}_test DEVICE cpu LABELS cpu ${test_LABELS} ${environment})
  endif()
  if(REPRISE_WITH_CUDA AND (test_EVERY_DEVICE OR test_CUDA_ONLY))
    reprise_run_test(${name}.gpu ${name}_test DEVICE cuda LABELS gpu ${environment})
    reprise_link_test(${name}_test_emulated ${objects} reprise_test_emulated)
    set_target_properties(${name}_test_emulated PROPERTIES REPRISE_EMULATED ON)
    reprise_run_test(${name}.emulated ${name}_test_emulated DEVICE cuda LABELS emulated
                     ${environment})
  endif()
endfunction()

# reprise_rerun_on_gpus(<name> <variant> <filter> <name=value>...)
#
# Runs part of a test program again with some environment variables set, as <name>.<variant>.gpu
# and <name>.<variant>.emulated.
function(reprise_rerun_on_gpus name variant filter)
  reprise_run_test(${name}.${variant}.gpu ${name}_test
                   DEVICE cuda LABELS gpu FILTER ${filter} ENVIRONMENT ${ARGN})
  reprise_run_test(${name}.${variant}.emulated ${name}_test_emulated
                   DEVICE cuda LABELS emulated FILTER ${filter} ENVIRONMENT ${ARGN})
endfunction()

function(reprise_link_test program)
  add_executable(${program})
  target_link_libraries(${program} PRIVATE ${ARGN})
  set_target_properties(${program} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
endfunction()

# reprise_run_test(<test> <program> DEVICE <device> [LABELS <label>...]
#                  [ENVIRONMENT <name=value>...] [FILTER <pattern>])
#
# One more run of a program. With the label `emulated` it counts towards the launch coverage.
function(reprise_run_test test program)
  cmake_parse_arguments(PARSE_ARGV 2 run "" "DEVICE;FILTER" "LABELS;ENVIRONMENT")
  set(arguments --gtest_brief=1)
  if(run_FILTER)
    list(APPEND arguments --gtest_filter=${run_FILTER})
  endif()
  list(APPEND run_ENVIRONMENT REPRISE_TEST_DEVICE=${run_DEVICE})
  add_test(NAME ${test} COMMAND ${program} ${arguments})
  if("emulated" IN_LIST run_LABELS)
    list(APPEND run_ENVIRONMENT REPRISE_EMULATED_COVERAGE=${REPRISE_COVERAGE_FOLDER})
    set_tests_properties(${test} PROPERTIES FIXTURES_REQUIRED launch_coverage)
  endif()
  set_tests_properties(${test} PROPERTIES LABELS "${run_LABELS}" ENVIRONMENT "${run_ENVIRONMENT}"
                                          SKIP_RETURN_CODE 77)
endfunction()
