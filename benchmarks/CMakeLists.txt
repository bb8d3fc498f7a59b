add_library(reprise_composed STATIC common/composed.cpp)
target_include_directories(reprise_composed PUBLIC .)
target_link_libraries(reprise_composed PUBLIC reprise_example_common)

add_library(reprise_doctor STATIC doctor/compare_command.cpp doctor/comparison.cpp doctor/doctor.cpp
                                  doctor/self_check.cpp doctor/table_command.cpp)
target_link_libraries(reprise_doctor PUBLIC reprise_composed PRIVATE runoff_example)
add_executable(reprise-doctor doctor/main.cpp)
target_link_libraries(reprise-doctor PRIVATE reprise_doctor)

foreach(target reprise_composed reprise_doctor reprise-doctor)
  reprise_set_flags(${target})
endforeach()
# These run once, and optimising them would only slow the first build.
set_source_files_properties(doctor/compare_command.cpp doctor/comparison.cpp doctor/doctor.cpp
                            doctor/self_check.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The doctor comes with the examples. The rest needs Google Benchmark.
if(NOT REPRISE_BUILD_BENCHMARKS)
  return()
endif()

add_library(reprise_bench_common STATIC common/harness.cpp common/power_law_graph.cpp)
target_include_directories(reprise_bench_common PUBLIC .)
target_link_libraries(reprise_bench_common PUBLIC reprise_example_common benchmark::benchmark)

# An object library, so that the tests can link the same code to the GPU emulator.
add_library(reprise_kernel_benchmarks OBJECT
  kernels/contenders.cpp
  kernels/conv.cpp
  kernels/eigen_baseline.cpp
  kernels/gemm.cpp
  kernels/hubs.cpp
  kernels/layers.cpp
  kernels/main.cpp
  kernels/program.cpp
  kernels/sparse.cpp
  kernels/streaming.cpp)
target_link_libraries(reprise_kernel_benchmarks PUBLIC reprise_bench_common reprise_composed
                                                PRIVATE Eigen3::Eigen)
add_executable(bench_kernels)
target_link_libraries(bench_kernels PRIVATE reprise_kernel_benchmarks)

add_executable(bench_steps steps/gcn.cpp steps/loader.cpp steps/lstm.cpp steps/main.cpp
                           steps/mlp.cpp steps/sparse_cnn.cpp steps/text.cpp steps/trajectory.cpp
                           steps/trajectory_loader.cpp steps/user_models.cpp)
target_link_libraries(bench_steps PRIVATE reprise_bench_common gcn_example runoff_example
                                          sparse_cnn_example text_example trajectory_example)

add_executable(bench_ranks ranks/main.cpp)
target_include_directories(bench_ranks PRIVATE .)
target_link_libraries(bench_ranks PRIVATE runoff_example)

foreach(target reprise_bench_common reprise_kernel_benchmarks bench_steps bench_ranks)
  reprise_set_flags(${target})
endforeach()
