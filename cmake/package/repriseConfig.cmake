# find_package(reprise [COMPONENTS <name>...]) defines reprise::reprise, a target for each layer,
# and reprise::<name> for each component. Only a component that is asked for needs its dependencies.

include(CMakeFindDependencyMacro)

# Sets reprise_<part>_FOUND. A find_dependency that fails sets reprise_FOUND, and leaves its file.
macro(_reprise_load part)
  set(reprise_FOUND TRUE)
  if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/${part}-targets.cmake")
    list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}/modules")
    include("${CMAKE_CURRENT_LIST_DIR}/${part}-dependencies.cmake")
    list(POP_FRONT CMAKE_MODULE_PATH)
  else()
    set(reprise_FOUND FALSE)
    set(reprise_NOT_FOUND_MESSAGE "This installation of Reprise has no component \"${part}\".")
  endif()
  if(reprise_FOUND)
    include("${CMAKE_CURRENT_LIST_DIR}/${part}-targets.cmake")
    include("${CMAKE_CURRENT_LIST_DIR}/${part}-functions.cmake" OPTIONAL)
  endif()
  set(reprise_${part}_FOUND ${reprise_FOUND})
endmacro()

_reprise_load(library)
if(NOT reprise_FOUND)
  return()
endif()

if("examples" IN_LIST reprise_FIND_COMPONENTS AND NOT "distributed" IN_LIST reprise_FIND_COMPONENTS)
  list(PREPEND reprise_FIND_COMPONENTS distributed)
  set(reprise_FIND_REQUIRED_distributed ${reprise_FIND_REQUIRED_examples})
endif()

foreach(_reprise_component IN LISTS reprise_FIND_COMPONENTS)
  if(reprise_FIND_REQUIRED_${_reprise_component})
    _reprise_load(${_reprise_component})
    if(NOT reprise_FOUND)
      return()
    endif()
  else() # One of the OPTIONAL_COMPONENTS, to whose dependencies REQUIRED must not pass on.
    set(_reprise_required ${reprise_FIND_REQUIRED})
    set(reprise_FIND_REQUIRED FALSE)
    _reprise_load(${_reprise_component})
    set(reprise_FIND_REQUIRED ${_reprise_required})
    set(reprise_FOUND TRUE)
  endif()
endforeach()
