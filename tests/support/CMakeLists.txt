add_library(reprise_test_support STATIC)
reprise_add_unit(reprise_test_support assertions.cpp device.cpp files.cpp main.cpp tensors.cpp)
target_include_directories(reprise_test_support PUBLIC ..)
target_link_libraries(reprise_test_support PUBLIC reprise::core GTest::gtest fmt::fmt)
target_compile_definitions(reprise_test_support PRIVATE
                           REPRISE_FIXTURES_DIR="${PROJECT_SOURCE_DIR}/tests/fixtures")
reprise_set_flags(reprise_test_support)

# A test program links one of these two, which is all that tells it from its emulated twin.
add_library(reprise_test_native OBJECT native.cpp)
target_link_libraries(reprise_test_native PUBLIC reprise_test_support)
reprise_set_flags(reprise_test_native)
if(REPRISE_WITH_CUDA)
  add_library(reprise_test_emulated OBJECT emulated.cpp)
  target_link_libraries(reprise_test_emulated PUBLIC reprise_test_support reprise_emulated_kernels)
  reprise_set_flags(reprise_test_emulated)
endif()

add_library(reprise_test_pytorch STATIC pytorch_fixture.cpp)
target_link_libraries(reprise_test_pytorch PUBLIC reprise_test_support reprise::nn)
target_compile_options(reprise_test_pytorch PRIVATE -O0)
reprise_set_flags(reprise_test_pytorch)
