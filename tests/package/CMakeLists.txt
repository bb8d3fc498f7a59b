# The packages themselves are tested by test_packages.py, in the full CI.

add_test(NAME embed COMMAND embed)
set_tests_properties(embed PROPERTIES LABELS cpu ENVIRONMENT CUDA_VISIBLE_DEVICES=)

# A program that needs one of these starts slowly, and where it is missing not at all.
if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME embed.needs_no_vendor_library COMMAND ldd $<TARGET_FILE:embed>)
  set_tests_properties(embed.needs_no_vendor_library PROPERTIES LABELS cpu
    PASS_REGULAR_EXPRESSION "\tlibc\\.so" FAIL_REGULAR_EXPRESSION "\tlib(cu|nv|nccl|mpi)")
endif()

# Never built here: they are declared so that lint knows their flags.
add_library(package_consumer OBJECT EXCLUDE_FROM_ALL consumer/main.cpp ranks/main.cpp)
target_link_libraries(package_consumer PRIVATE reprise::reprise reprise::distributed
                                               Eigen3::Eigen dlpack::dlpack)
