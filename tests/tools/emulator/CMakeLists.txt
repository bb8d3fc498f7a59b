function(reprise_add_emulator_test test)
  add_test(NAME emulator.${test} COMMAND ${ARGN})
  set_tests_properties(emulator.${test} PROPERTIES LABELS emulated)
endfunction()

# These tests need sm_80's instructions and no machine code, whatever the library is built for.
set(CMAKE_CUDA_ARCHITECTURES 80-virtual)

add_library(emulator_test_objects OBJECT)
reprise_add_unit(emulator_test_objects *_test.cpp *_test.cu EXCEPT "cudnn|translator")
target_link_libraries(emulator_test_objects PRIVATE reprise_emulator GTest::gmock CUDA::toolkit)
reprise_set_flags(emulator_test_objects)
# Optimising GoogleTest's macros would take longer than the tests do.
target_compile_options(emulator_test_objects PRIVATE
  $<IF:$<COMPILE_LANGUAGE:CUDA>,-Xcompiler=-O0,-O0>)
target_compile_definitions(emulator_test_objects PRIVATE
                           THIS_FILE="${CMAKE_CURRENT_SOURCE_DIR}/planted_bugs_test.cu")
reprise_emulate_kernels(emulator_test_kernels OBJECTS_OF emulator_test_objects)

# The emulator comes before the vendor libraries, so that its doubles win.
add_executable(emulator_test $<TARGET_OBJECTS:emulator_test_objects>)
target_link_libraries(emulator_test PRIVATE
  emulator_test_kernels reprise_emulator GTest::gmock GTest::gtest_main
  ${CUDA_cublasLt_LIBRARY} ${CUDA_cusparse_LIBRARY})
reprise_add_emulator_test(rules emulator_test --gtest_brief=1)

set(doubled_calls cublasLtMatmul cusparseSpMM cusparseSDDMM)
if(REPRISE_WITH_CUDNN AND REPRISE_CUDNN_LIBRARY)
  target_sources(emulator_test_objects PRIVATE cudnn_test.cpp)
  target_include_directories(emulator_test_objects SYSTEM PRIVATE ${REPRISE_CUDNN_INCLUDE_DIR})
  target_link_libraries(emulator_test PRIVATE ${REPRISE_CUDNN_LIBRARY})
  list(APPEND doubled_calls cudnnRNNForward cudnnRNNBackwardData_v8 cudnnRNNBackwardWeights_v8)
endif()

# One passing test, with a fault from the environment and with text that is no fault.
set(product emulator_test --gtest_filter=CublasLt.ScalesAndAccumulates)
reprise_add_emulator_test(injected_fault_strikes ${product})
set_tests_properties(emulator.injected_fault_strikes PROPERTIES
  ENVIRONMENT REPRISE_EMULATED_FAULTS=cublasLt:wrong PASS_REGULAR_EXPRESSION "Actual: . 3285, 1385")
reprise_add_emulator_test(unknown_fault_is_named ${product})
set_tests_properties(emulator.unknown_fault_is_named PROPERTIES
  ENVIRONMENT REPRISE_EMULATED_FAULTS=cudnn:slow PASS_REGULAR_EXPRESSION "slow. is not a fault")

add_executable(emulator_translator_test translator_test.cpp)
target_link_libraries(emulator_translator_test PRIVATE
  reprise_emulator_device GTest::gmock GTest::gtest_main)
target_compile_options(emulator_translator_test PRIVATE -O0)
reprise_set_flags(emulator_translator_test)
reprise_add_emulator_test(translator emulator_translator_test --gtest_brief=1)

set_target_properties(emulator_test emulator_translator_test PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)

# The coverage check passes once every test kernel has run, and names the kernels if none has.
set(records ${CMAKE_CURRENT_BINARY_DIR}/coverage)
reprise_add_launch_coverage(emulator.coverage KERNELS emulator_test_kernels FOLDER ${records}
                            VENDOR_CALLS ${doubled_calls})
set_tests_properties(emulator.rules PROPERTIES
  FIXTURES_REQUIRED emulator.coverage ENVIRONMENT REPRISE_EMULATED_COVERAGE=${records})
reprise_add_emulator_test(coverage_names_idle_kernels reprise-emulator-check coverage
  $<TARGET_PROPERTY:emulator_test_kernels,REPRISE_KERNEL_LIST> ${records}-none)
set_tests_properties(emulator.coverage_names_idle_kernels PROPERTIES
  PASS_REGULAR_EXPRESSION "never ran: [^\n]*do_nothing")

add_library(emulator_unsupported_kernel OBJECT unsupported_kernel.cu)
reprise_set_flags(emulator_unsupported_kernel)
target_compile_options(emulator_unsupported_kernel PRIVATE --no-compress)
set(check reprise-emulator-check translate unused $<TARGET_OBJECTS:emulator_unsupported_kernel>)
reprise_add_emulator_test(unsupported_kernel_fails ${check})
set_tests_properties(emulator.unsupported_kernel_fails PROPERTIES WILL_FAIL ON)
reprise_add_emulator_test(unsupported_kernel_is_named ${check})
set_tests_properties(emulator.unsupported_kernel_is_named PROPERTIES
  PASS_REGULAR_EXPRESSION "unsupported_kernel.cu:2: cannot emulate mov.u64 in read_the_clock")
