# Links programs to the GPU emulator. It serves Reprise's own build, and is installed for
# find_package(reprise COMPONENTS emulator).

# reprise_emulate_kernels(<name> OBJECTS_OF <target>)
#
# A program that has the kernels of <target> links <name> in place of the CUDA runtime. Its build
# fails unless the emulator can run every one of them.
function(reprise_emulate_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OBJECTS_OF" "")
  # The emulator reads the PTX that is embedded in the program, and takes a finding's line from it.
  target_compile_options(${arg_OBJECTS_OF} PRIVATE
                         "$<$<COMPILE_LANGUAGE:CUDA>:-lineinfo;--no-compress>")

  set(list ${CMAKE_CURRENT_BINARY_DIR}/${name}.kernels)
  set(objects $<TARGET_OBJECTS:${arg_OBJECTS_OF}>)
  set(check $<TARGET_FILE:reprise::emulator-check>)
  add_custom_command(OUTPUT ${list}
    COMMAND ${check} translate ${list} ${objects}
    DEPENDS ${check} ${arg_OBJECTS_OF} ${objects}
    COMMENT "Checking that the kernels of ${arg_OBJECTS_OF} can be emulated"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(${name}_check DEPENDS ${list})

  add_library(${name} INTERFACE)
  add_dependencies(${name} ${name}_check)
  target_link_libraries(${name} INTERFACE reprise::emulator)
  set_target_properties(${name} PROPERTIES REPRISE_KERNEL_LIST ${list})
endfunction()

# reprise_add_emulated_program(<name> [SOURCES <file>...] [KERNELS <target>...]
#                              [LIBRARIES <target>...])
#
# A program that uses Reprise, and whose GPU is the emulator. KERNELS are the object or static
# libraries with its own CUDA code. Neither they nor the LIBRARIES may link a CUDA runtime.
function(reprise_add_emulated_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;KERNELS;LIBRARIES")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "reprise_add_emulated_program: expected SOURCES, KERNELS or LIBRARIES "
                        "before \"${arg_UNPARSED_ARGUMENTS}\".")
  endif()
  if(arg_SOURCES MATCHES "[.]cu(;|$)")
    message(FATAL_ERROR "reprise_add_emulated_program: the SOURCES of ${name} include CUDA code. "
                        "Put that in an object library, and name the library after KERNELS.")
  endif()

  add_executable(${name} ${arg_SOURCES} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exact_by_default.cpp)
  set_target_properties(${name} PROPERTIES REPRISE_EMULATED ON CUDA_RUNTIME_LIBRARY None)
  target_link_libraries(${name} PRIVATE reprise::emulator
    $<TARGET_NAME_IF_EXISTS:reprise::kernels_twin> ${arg_KERNELS} ${arg_LIBRARIES} reprise::reprise)
  foreach(kernels IN LISTS arg_KERNELS)
    reprise_emulate_kernels(${name}_${kernels} OBJECTS_OF ${kernels})
    target_link_libraries(${name} PRIVATE ${name}_${kernels})
  endforeach()
endfunction()
