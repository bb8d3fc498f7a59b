# Part of Reprise's build, and also a project by itself, with Reprise installed or fetched:
#   cmake -S examples/embed -B <folder> -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=<prefix>
#   cmake -S examples/embed -B <folder> -DCMAKE_BUILD_TYPE=Release -DREPRISE_URL=<git URL>
cmake_minimum_required(VERSION 3.25)
project(embed LANGUAGES CXX)

if(REPRISE_URL)
  include(FetchContent)
  FetchContent_Declare(reprise GIT_REPOSITORY ${REPRISE_URL} GIT_TAG main)
  FetchContent_MakeAvailable(reprise)
elseif(NOT TARGET reprise::reprise)
  find_package(reprise 0.1 REQUIRED)
endif()
find_package(Threads REQUIRED)

add_executable(embed main.cpp)
target_link_libraries(embed PRIVATE reprise::reprise Threads::Threads)
