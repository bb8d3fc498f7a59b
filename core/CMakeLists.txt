# The tensor core. A test links it by itself, so it can need nothing from the folders further down.
add_library(reprise_tensor_core OBJECT)
reprise_compile_as_layer(reprise_tensor_core)
target_include_directories(reprise_tensor_core PRIVATE include)
target_link_libraries(reprise_tensor_core PRIVATE reprise::kernels)
target_compile_definitions(reprise_tensor_core PRIVATE REPRISE_LIBRARY_VERSION="${PROJECT_VERSION}"
  "REPRISE_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
reprise_add_unit(reprise_tensor_core src/tensor/*.cpp src/autograd/*.cpp)
foreach(folder ops compile profile)
  reprise_add_unit(reprise_tensor_core src/${folder}/*.cpp)
endforeach()
reprise_add_unit(reprise_tensor_core src/ops/composed/*.cpp NOT_FOR_GCN)

reprise_add_layer(core DEPENDS reprise::kernels)
target_sources(reprise_core PRIVATE $<TARGET_OBJECTS:reprise_tensor_core>)
target_link_libraries(reprise_core PRIVATE nlohmann_json::nlohmann_json PCRE2::8BIT ZLIB::ZLIB)
reprise_add_unit(reprise_core src/files/stored_type.cpp src/files/float64_spread.cpp
                 OPTIONS ${REPRISE_PARSER})
reprise_add_unit(reprise_core src/files/*.cpp EXCEPT "stored_type|float64_spread"
                 OPTIONS ${REPRISE_PLUMBING} ${REPRISE_PARSER})
reprise_add_unit(reprise_core src/explain/*.cpp OPTIONS -O0 ${REPRISE_PARSER})
reprise_add_unit(reprise_core src/distributed/*.cpp OPTIONS ${REPRISE_PLUMBING})

# The HTML report is one page, which the library holds as a string.
foreach(part html css js)
  file(READ src/explain/report/report.${part} report_${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/explain/report/report.${part})
endforeach()
string(CONFIGURE "${report_html}" report_page @ONLY)
configure_file(src/explain/report/page.h.in generated/explain/page.h @ONLY)
target_include_directories(reprise_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# The optional component that joins an MPI job. Without MPI it is still there, for one process.
set(MPI_CXX_SKIP_MPICXX ON)
if(NOT CMAKE_CROSSCOMPILING)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
set(REPRISE_WITH_MPI ${MPI_CXX_FOUND} CACHE INTERNAL "")
reprise_add_layer(distributed DEPENDS reprise::core)
if(REPRISE_WITH_MPI)
  message(STATUS "Reprise: MPI ON")
  reprise_add_unit(reprise_distributed src/distributed/mpi/mpi.cpp)
  target_link_libraries(reprise_distributed PRIVATE MPI::MPI_CXX)
  reprise_install_component(distributed DEPENDS "MPI COMPONENTS CXX" DEBIAN libopenmpi-dev)
else()
  message(STATUS "Reprise: MPI OFF")
  reprise_add_unit(reprise_distributed src/distributed/mpi/no_mpi.cpp OPTIONS ${REPRISE_PLUMBING})
  reprise_install_component(distributed)
endif()
