# The kernels' results from plain ops, which the benchmarks use as a baseline too.
add_library(reprise_composed STATIC composed.cpp)
target_include_directories(reprise_composed PUBLIC ..)
target_link_libraries(reprise_composed PUBLIC reprise::reprise)

add_library(reprise_doctor STATIC)
reprise_add_unit(reprise_doctor *.cpp EXCEPT "composed|main|table_command" OPTIONS -O0)
reprise_add_unit(reprise_doctor table_command.cpp OPTIONS ${REPRISE_PLUMBING})
target_link_libraries(reprise_doctor PUBLIC reprise_composed reprise_examples)
add_executable(reprise-doctor main.cpp)
target_link_libraries(reprise-doctor PRIVATE reprise_doctor)
# It shares the examples' flag parser, but must not need MPI because they do.
target_link_options(reprise-doctor PRIVATE LINKER:--as-needed)

foreach(target reprise_composed reprise_doctor reprise-doctor)
  reprise_set_flags(${target})
endforeach()
reprise_install_program(reprise-doctor reprise-doctor library)
