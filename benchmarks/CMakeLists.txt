add_library(reprise_bench_common STATIC)
reprise_add_unit(reprise_bench_common common/*.cpp)
target_include_directories(reprise_bench_common PUBLIC .)
target_link_libraries(reprise_bench_common PUBLIC reprise_examples benchmark::benchmark)

# An object library, so that the tests can link the same code to the GPU emulator.
add_library(reprise_kernel_benchmarks OBJECT kernels/eigen_baseline.cpp)
reprise_add_unit(reprise_kernel_benchmarks kernels/*.cpp EXCEPT eigen_baseline
                 OPTIONS ${REPRISE_PLUMBING})
target_link_libraries(reprise_kernel_benchmarks PUBLIC reprise_bench_common reprise_composed
                                                PRIVATE Eigen3::Eigen)
add_executable(bench_kernels)
target_link_libraries(bench_kernels PRIVATE reprise_kernel_benchmarks)

add_library(reprise_step_benchmarks OBJECT)
reprise_add_unit(reprise_step_benchmarks steps/*.cpp EXCEPT "main|text|trajectory")
# These name the models of their examples without a namespace.
reprise_add_unit(reprise_step_benchmarks steps/text.cpp)
reprise_add_unit(reprise_step_benchmarks steps/trajectory*.cpp)
target_link_libraries(reprise_step_benchmarks PUBLIC reprise_bench_common gcn_example
                      runoff_example sparse_cnn_example text_example trajectory_example)
add_executable(bench_steps steps/main.cpp)
target_link_libraries(bench_steps PRIVATE reprise_step_benchmarks)

if(TARGET reprise::emulator)
  reprise_add_emulated_program(count_nodes SOURCES graphs/main.cpp
                               LIBRARIES reprise_step_benchmarks)
  reprise_set_flags(count_nodes)
endif()

add_executable(bench_wide)
reprise_add_unit(bench_wide wide/*.cpp OPTIONS ${REPRISE_PLUMBING})
target_include_directories(bench_wide PRIVATE .)
target_link_libraries(bench_wide PRIVATE reprise::reprise fmt::fmt)

add_executable(bench_ranks ranks/main.cpp)
target_include_directories(bench_ranks PRIVATE .)
target_link_libraries(bench_ranks PRIVATE runoff_example)

add_executable(bench_sampled sampled/main.cpp)
target_link_libraries(bench_sampled PRIVATE reprise::reprise)

foreach(target reprise_bench_common reprise_kernel_benchmarks reprise_step_benchmarks bench_steps
               bench_wide bench_ranks bench_sampled)
  reprise_set_flags(${target})
endforeach()
