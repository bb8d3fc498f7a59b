# The manual against the code: its links, its API reference, and the programs that it shows.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

function(reprise_add_docs_test name)
  add_test(NAME docs.${name} COMMAND ${Python3_EXECUTABLE} -m unittest test_${name}.py
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(docs.${name} PROPERTIES LABELS dev ENVIRONMENT "${ARGN}")
endfunction()

reprise_add_docs_test(links)
reprise_add_docs_test(api)
reprise_add_docs_test(wide)
if(NOT CMAKE_CROSSCOMPILING)
  reprise_add_docs_test(programs QUICKSTART=$<TARGET_FILE:quickstart>
                                 TUTORIAL=$<TARGET_FILE:tutorial>)
endif()
