add_subdirectory(ops)
add_subdirectory(distributed)
add_subdirectory(explain)

reprise_add_test(core EVERY_DEVICE LIBRARIES reprise::core Eigen3::Eigen dlpack::dlpack
                 SOURCES tensor/*.cpp autograd/*.cpp profile/*.cpp)
reprise_add_unit(core_test_objects compile/*.cpp)
reprise_add_unit(core_test_objects files/*.cpp)
target_include_directories(core_test_objects PRIVATE ${PROJECT_SOURCE_DIR}/core/src)

# This links only if the tensor core needs no file format, no report and no MPI.
add_executable(tensor_core_alone tensor_core_alone.cpp $<TARGET_OBJECTS:reprise_tensor_core>)
target_include_directories(tensor_core_alone PRIVATE ${PROJECT_SOURCE_DIR}/core/include)
target_link_libraries(tensor_core_alone PRIVATE reprise::kernels fmt::fmt)
set_target_properties(tensor_core_alone PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
add_test(NAME tensor_core_alone COMMAND tensor_core_alone)
set_tests_properties(tensor_core_alone PROPERTIES LABELS cpu)
