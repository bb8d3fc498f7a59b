# The target `package`: one tarball of everything, and a .deb for each part.

if(BUILD_SHARED_LIBS)
  set(CPACK_PACKAGE_NAME reprise-shared)
  set(other_kind reprise-static)
else()
  set(CPACK_PACKAGE_NAME reprise-static)
  set(other_kind reprise-shared)
endif()
set(CPACK_PACKAGE_FILE_NAME
    ${CPACK_PACKAGE_NAME}-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The Reprise authors")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_SOURCE_GENERATOR "")

set(CPACK_GENERATOR TGZ)
find_program(REPRISE_DPKG_SHLIBDEPS dpkg-shlibdeps)
find_program(REPRISE_FILE_PROGRAM file)
if(REPRISE_DPKG_SHLIBDEPS AND REPRISE_FILE_PROGRAM)
  list(APPEND CPACK_GENERATOR DEB)
else()
  message(STATUS "Reprise: the target `package` makes no .deb without dpkg-dev and file")
endif()

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "C++20 headers and libraries, for find_package(reprise).")
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ${BUILD_SHARED_LIBS}) # With it comes the call of ldconfig.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# A component's .deb is examined by itself, without the layers that it links.
list(TRANSFORM layers PREPEND ${PROJECT_BINARY_DIR}/
     OUTPUT_VARIABLE CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS)

get_property(components GLOBAL PROPERTY REPRISE_COMPONENTS)
foreach(part library ${components})
  list(APPEND CPACK_COMPONENTS_ALL reprise_${part})
  get_property(depends GLOBAL PROPERTY REPRISE_PART_DEBIAN_${part})
  list(REMOVE_DUPLICATES depends)
  if(part STREQUAL "library")
    set(suffix "")
  else()
    set(suffix -${part})
    list(PREPEND depends "${CPACK_PACKAGE_NAME} (= ${PROJECT_VERSION})")
  endif()
  if(part STREQUAL "examples")
    list(APPEND depends "${CPACK_PACKAGE_NAME}-distributed (= ${PROJECT_VERSION})")
  endif()
  string(TOUPPER CPACK_DEBIAN_REPRISE_${part}_PACKAGE field)
  set(${field}_NAME ${CPACK_PACKAGE_NAME}${suffix})
  set(${field}_CONFLICTS ${other_kind}${suffix}) # Both hold the headers.
  list(JOIN depends ", " ${field}_DEPENDS)
endforeach()

include(CPack)
