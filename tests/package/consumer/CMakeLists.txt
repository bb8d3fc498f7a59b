# A user of the opt-in headers, who brings Eigen and DLPack, and of what links third-party code.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(reprise REQUIRED)
find_package(Eigen3 REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

add_executable(consumer main.cpp)
target_include_directories(consumer SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(consumer PRIVATE reprise::reprise Eigen3::Eigen)
