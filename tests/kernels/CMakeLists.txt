add_subdirectory(cuda)
add_subdirectory(cuda/probes)

reprise_add_test(kernels LABELS kernels threads SOURCES cpu/*.cpp)
