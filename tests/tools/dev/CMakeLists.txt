# The scripts behind ./dev and ./dev bench: one CTest test for each unittest module.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(module IN LISTS modules)
  string(REGEX REPLACE "^test_(.*)\\.py$" "dev.\\1" name ${module})
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -m unittest --buffer ${module}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS dev ENVIRONMENT
    "PYTHONPATH=${PROJECT_SOURCE_DIR}/tools:${PROJECT_SOURCE_DIR}/benchmarks")
endforeach()
