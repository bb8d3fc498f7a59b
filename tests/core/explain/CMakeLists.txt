# The profiler, the diagnosis, and the tools around them.
reprise_add_test(explain EVERY_DEVICE SOURCES *_test.cpp
                 LIBRARIES reprise::reprise nlohmann_json::nlohmann_json)

add_executable(write_report write_report.cpp)
target_link_libraries(write_report PRIVATE reprise::core)
set_target_properties(write_report PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
reprise_set_flags(write_report)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME report.browser
         COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/report_test.py
                 ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:write_report>)
set_tests_properties(report.browser PROPERTIES LABELS browser SKIP_RETURN_CODE 77)

add_test(NAME custom_kernel.cpu COMMAND custom_kernel 1000)
set_tests_properties(custom_kernel.cpu PROPERTIES LABELS cpu ENVIRONMENT CUDA_VISIBLE_DEVICES=)

# One small shape of each kind of benchmark.
set(shapes gemm/5x4x3/nt conv/2x2x8x4/k3s1 spmm/20x40x4 sddmm/20x40x4 segment_max/20x40x4
    gated_sum/20x40x4 attention/1x4x8/h2 lstm/2x2x3x4 layer_norm/2x8 batch_norm/2x2x4
    group_norm/2x4x2/g2 max_pool/2x2x4 cross_entropy/4x3 embedding/9x4x5 gelu_dropout/2x8
    dropout_add/2x8 softmax/2x8 adam/2x8)
# Releases of Google Benchmark disagree on how to write a time, but all take this one.
set(briefly --benchmark_min_time=0.000001)
if(TARGET bench_kernels)
  add_test(NAME bench_kernels.cpu COMMAND bench_kernels ${shapes} ${briefly})
  set_tests_properties(bench_kernels.cpu PROPERTIES LABELS cpu ENVIRONMENT CUDA_VISIBLE_DEVICES=
    PASS_REGULAR_EXPRESSION "gemm/5x4x3/nt/cpu[^\n]*ceiling_pct=[^\n]*vs_baseline=.*adam/2x8/cpu")
endif()

if(NOT REPRISE_WITH_CUDA)
  return()
endif()

find_path(REPRISE_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(REPRISE_NVTX_INCLUDE_DIR)
  add_library(nvtx_tool MODULE cuda/nvtx_tool.cpp)
  target_include_directories(nvtx_tool SYSTEM PRIVATE ${REPRISE_NVTX_INCLUDE_DIR})
  reprise_set_flags(nvtx_tool)
  add_dependencies(write_report nvtx_tool)
  add_test(NAME nvtx COMMAND write_report nvtx.json)
  set_tests_properties(nvtx PROPERTIES LABELS cpu
    ENVIRONMENT NVTX_INJECTION64_PATH=$<TARGET_FILE:nvtx_tool>
    PASS_REGULAR_EXPRESSION "^[(]step[(]</script>[^(]*[(]matmul[)].*[(]matmul[)][)][)][(]step")
endif()

add_library(nvml_double SHARED cuda/nvml_double.cpp)
set_target_properties(nvml_double PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nvml)
reprise_set_flags(nvml_double)
add_dependencies(explain_test_emulated nvml_double)
add_test(NAME nvml.emulated COMMAND explain_test_emulated --gtest_filter=Nvml.*)
set_tests_properties(nvml.emulated PROPERTIES LABELS emulated FAIL_REGULAR_EXPRESSION SKIPPED
  ENVIRONMENT REPRISE_NVML_DOUBLE=$<TARGET_FILE:nvml_double>)

set_target_properties(custom_kernel_emulated PROPERTIES EXCLUDE_FROM_ALL OFF)
add_test(NAME custom_kernel.emulated COMMAND custom_kernel_emulated 1000)
set_tests_properties(custom_kernel.emulated PROPERTIES LABELS emulated)

# The same with a bug: one thread too many gets past the guard, and reads on the next line.
set(gate ${PROJECT_SOURCE_DIR}/examples/custom_kernel/gate.cu)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${gate})
file(READ ${gate} source)
string(FIND "${source}" "i >= count" guard)
string(SUBSTRING "${source}" 0 ${guard} before)
string(REGEX REPLACE "[^\n]" "" newlines "${before}")
string(LENGTH "${newlines}" line)
math(EXPR line "${line} + 2")
string(REPLACE "i >= count" "i > count" source "${source}")
file(CONFIGURE OUTPUT faulty_gate.cu CONTENT "${source}" @ONLY)

add_library(faulty_gate OBJECT ${CMAKE_CURRENT_BINARY_DIR}/faulty_gate.cu)
target_include_directories(faulty_gate PRIVATE ${PROJECT_SOURCE_DIR}/examples/custom_kernel
  $<TARGET_PROPERTY:reprise::reprise,INTERFACE_INCLUDE_DIRECTORIES>)
reprise_add_emulated_program(faulty_gate_emulated KERNELS faulty_gate LIBRARIES custom_kernel_host)
set_target_properties(faulty_gate_emulated PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
add_test(NAME custom_kernel.planted_bug COMMAND faulty_gate_emulated 1000)
set_tests_properties(custom_kernel.planted_bug PROPERTIES LABELS emulated
  PASS_REGULAR_EXPRESSION "faulty_gate.cu:${line}: out-of-bounds access in [^\n]*gate_forward")

if(TARGET bench_kernels)
  reprise_link_test(bench_kernels_emulated reprise_kernel_benchmarks reprise_emulated_kernels)
  set_target_properties(bench_kernels_emulated PROPERTIES REPRISE_EMULATED ON)
  add_test(NAME bench_kernels.emulated COMMAND bench_kernels_emulated ${shapes} ${briefly})
  set_tests_properties(bench_kernels.emulated PROPERTIES LABELS emulated
    PASS_REGULAR_EXPRESSION "gemm/5x4x3/nt/gemm_fp32[^\n]*vs_baseline=.*adam/2x8/cuda"
    FAIL_REGULAR_EXPRESSION "emulator: ")
endif()

if(TARGET count_nodes AND REPRISE_WITH_CUDNN)
  add_test(NAME graph_nodes COMMAND Python3::Interpreter
           ${CMAKE_CURRENT_SOURCE_DIR}/graph_nodes_test.py $<TARGET_FILE:count_nodes>)
  set_tests_properties(graph_nodes PROPERTIES LABELS emulated)
endif()
