# What `cmake --install` installs. It comes in parts: `library`, and each optional component.
# A part has its own targets file, dependencies file and .deb.

if(REPRISE_INSTALL) # As a subproject, Reprise must not put these folders into another's cache.
  include(CMakePackageConfigHelpers)
  include(GNUInstallDirs)
  set(REPRISE_CONFIG_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/reprise)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/package)
endif()

# Installs a library that was built here, and sets `out` to the way to link it once installed.
function(_reprise_bundle part dependency out)
  string(REGEX REPLACE "::.*" "" name ${dependency})
  install(FILES $<TARGET_FILE:${dependency}> DESTINATION ${CMAKE_INSTALL_LIBDIR}/reprise
          RENAME lib${name}.a COMPONENT reprise_${part})
  set_property(GLOBAL APPEND PROPERTY REPRISE_PART_BUNDLED_${part} lib${name}.a)
  cmake_path(APPEND file $<INSTALL_PREFIX> ${CMAKE_INSTALL_LIBDIR} reprise lib${name}.a)
  set(${out} ${file} PARENT_SCOPE)
endfunction()

# A static library passes what it links on to its users. Once it is installed, they need a
# header-only library no more, get a fetched one with the package, and find any other themselves.
function(_reprise_export_links part target)
  get_property(links TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
  set(exported "")
  foreach(link IN LISTS links)
    string(REGEX MATCH "[A-Za-z0-9_-]+::[A-Za-z0-9_-]+" dependency "${link}")
    get_property(is_noted GLOBAL PROPERTY REPRISE_FIND_${dependency} SET)
    if(NOT is_noted)
      list(APPEND exported "${link}")
      continue()
    endif()
    list(APPEND exported "$<BUILD_INTERFACE:${link}>")

    get_property(find_calls GLOBAL PROPERTY REPRISE_FIND_${dependency})
    get_property(debian GLOBAL PROPERTY REPRISE_DEBIAN_${dependency})
    get_property(module GLOBAL PROPERTY REPRISE_PKG_CONFIG_${dependency})
    get_target_property(type ${dependency} TYPE)
    get_target_property(is_imported ${dependency} IMPORTED)
    if(find_calls STREQUAL "HEADER_ONLY")
      continue()
    elseif(type STREQUAL "STATIC_LIBRARY" AND NOT is_imported)
      _reprise_bundle(${part} ${dependency} file)
      list(APPEND exported "$<INSTALL_INTERFACE:${file}>")
    else()
      # A condition around the link stays, such as the one that leaves out the CUDA runtime.
      string(REPLACE "$<LINK_ONLY:${dependency}>" ${dependency} link "${link}")
      string(REPLACE ${dependency} "$<LINK_ONLY:${dependency}>" link "${link}")
      list(APPEND exported "$<INSTALL_INTERFACE:${link}>")
      set_property(GLOBAL APPEND PROPERTY REPRISE_PART_FINDS_${part} ${find_calls})
      set_property(GLOBAL APPEND PROPERTY REPRISE_PART_DEBIAN_${part} ${debian})
      set_property(GLOBAL APPEND PROPERTY REPRISE_PART_REQUIRES_${part} ${module})
    endif()
  endforeach()
  set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES "${exported}")
endfunction()

# The libraries and programs among the targets go into `folder`.
function(_reprise_install_part part folder)
  set(component COMPONENT reprise_${part})
  foreach(target IN LISTS ARGN)
    string(REGEX REPLACE "^reprise[_-]" "" name ${target})
    set_property(TARGET ${target} PROPERTY EXPORT_NAME ${name})
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN)
    _reprise_export_links(${part} ${target})
  endforeach()
  install(TARGETS ${ARGN} EXPORT reprise_${part}
          ARCHIVE DESTINATION ${folder} ${component} LIBRARY DESTINATION ${folder} ${component}
          RUNTIME DESTINATION ${folder} ${component} FILE_SET HEADERS ${component}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT reprise_${part} NAMESPACE reprise:: FILE ${part}-targets.cmake
          DESTINATION ${REPRISE_CONFIG_DIR} ${component})

  get_property(find_calls GLOBAL PROPERTY REPRISE_PART_FINDS_${part})
  list(REMOVE_DUPLICATES find_calls)
  list(TRANSFORM find_calls REPLACE ".+" "find_dependency(\\0)\n")
  set(file ${PROJECT_BINARY_DIR}/package/${part}-dependencies.cmake)
  file(WRITE ${file} "# What a program must link besides Reprise's own libraries.\n" ${find_calls})
  install(FILES ${file} DESTINATION ${REPRISE_CONFIG_DIR} ${component})
endfunction()

# reprise_install_component(<name> [DEPENDS <package>...] [DEBIAN <package>...])
#
# Installs the layer <name>, which has all its links by now, for find_package(reprise COMPONENTS
# <name>) and as a .deb of its own. DEPENDS and DEBIAN name what it links privately, to CMake (each
# as the arguments of a find_package) and to apt. Only users of the static library need those.
function(reprise_install_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "DEPENDS;DEBIAN")
  if(NOT REPRISE_INSTALL)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY REPRISE_COMPONENTS ${name})
  get_target_property(type reprise_${name} TYPE)
  if(type STREQUAL "STATIC_LIBRARY")
    set_property(GLOBAL APPEND PROPERTY REPRISE_PART_FINDS_${name} ${arg_DEPENDS})
    set_property(GLOBAL APPEND PROPERTY REPRISE_PART_DEBIAN_${name} ${arg_DEBIAN})
  endif()
  _reprise_install_part(${name} ${CMAKE_INSTALL_LIBDIR} reprise_${name})
endfunction()

# reprise_install_tool(<name> TARGETS <target>... FILES <file>...)
#
# Installs a component that is no layer. Its targets stay off the loader's path and PATH. Its files
# lie beside the package's, which includes <name>-functions.cmake.
function(reprise_install_tool name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "TARGETS;FILES")
  if(NOT REPRISE_INSTALL)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY REPRISE_COMPONENTS ${name})
  set_property(TARGET ${arg_TARGETS} APPEND PROPERTY INSTALL_RPATH $ORIGIN/..)
  if(BUILD_SHARED_LIBS) # The .deb then lists its libraries, by name and version.
    set_property(TARGET ${arg_TARGETS} PROPERTY SOVERSION
                 ${reprise_VERSION_MAJOR}.${reprise_VERSION_MINOR})
  endif()
  _reprise_install_part(${name} ${CMAKE_INSTALL_LIBDIR}/reprise ${arg_TARGETS})
  install(FILES ${arg_FILES} DESTINATION ${REPRISE_CONFIG_DIR} COMPONENT reprise_${name})
endfunction()

# Installs a program under `name`, which also finds the shared libraries wherever they are moved.
function(reprise_install_program target name part)
  if(NOT REPRISE_INSTALL)
    return()
  endif()
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${to_libraries})
  if(name STREQUAL target)
    install(TARGETS ${target} RUNTIME COMPONENT reprise_${part})
    return()
  endif()
  # CMake cannot rename a target as it installs it, so the name on PATH is a link.
  set(folder ${CMAKE_INSTALL_LIBDIR}/reprise)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN/..)
  install(TARGETS ${target} RUNTIME DESTINATION ${folder} COMPONENT reprise_${part})
  file(CREATE_LINK ${to_libraries}/reprise/${target} ${PROJECT_BINARY_DIR}/package/${name} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name} TYPE BIN COMPONENT reprise_${part})
endfunction()

# The component `examples`: the library that the examples share, and their sources, to be copied.
function(reprise_install_examples)
  if(NOT REPRISE_INSTALL)
    return()
  endif()
  set(headers ${CMAKE_INSTALL_INCLUDEDIR}/reprise/examples)
  target_include_directories(reprise_examples INTERFACE $<INSTALL_INTERFACE:${headers}>)
  reprise_install_component(examples)
  install(DIRECTORY common DESTINATION ${headers} COMPONENT reprise_examples
          FILES_MATCHING PATTERN *.h)
  install(DIRECTORY ./ DESTINATION ${CMAKE_INSTALL_DATADIR}/reprise/examples
          COMPONENT reprise_examples)
endfunction()

# reprise.pc, for builds without CMake. It names no folder of the installation, which may be moved.
function(_reprise_install_pkg_config)
  list(REVERSE ARGN)
  list(TRANSFORM ARGN PREPEND -lreprise_ OUTPUT_VARIABLE libs)
  get_property(requires GLOBAL PROPERTY REPRISE_PART_REQUIRES_library)
  get_property(bundled GLOBAL PROPERTY REPRISE_PART_BUNDLED_library)
  list(REMOVE_DUPLICATES requires)
  list(REMOVE_DUPLICATES bundled)
  list(TRANSFORM bundled PREPEND \${libdir}/reprise/)
  list(APPEND libs ${bundled} -pthread)
  if(REPRISE_WITH_CUDA)
    set(cflags -DREPRISE_WITH_CUDA)
    if(NOT BUILD_SHARED_LIBS)
      list(APPEND libs -L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -ldl -lrt)
    endif()
  endif()
  list(JOIN requires " " requires)
  list(JOIN libs " " libs)
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/reprise.pc.in package/reprise.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/reprise.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT reprise_library)
endfunction()

# reprise_install_library(<layer>...): those layers, reprise::reprise, and the manual.
function(reprise_install_library)
  set(component COMPONENT reprise_library)
  list(TRANSFORM ARGN PREPEND reprise_ OUTPUT_VARIABLE targets)
  _reprise_install_part(library ${CMAKE_INSTALL_LIBDIR} reprise ${targets})
  _reprise_install_pkg_config(${ARGN})

  write_basic_package_version_file(package/repriseConfigVersion.cmake
                                   COMPATIBILITY AnyNewerVersion)
  install(FILES ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/repriseConfig.cmake
                ${PROJECT_BINARY_DIR}/package/repriseConfigVersion.cmake
          DESTINATION ${REPRISE_CONFIG_DIR} ${component})
  install(DIRECTORY cmake/modules DESTINATION ${REPRISE_CONFIG_DIR} ${component})
  set(manual ${CMAKE_INSTALL_DATADIR}/doc/reprise)
  install(FILES CHANGELOG.md LICENSE README.md DESTINATION ${manual} ${component})
  install(DIRECTORY docs DESTINATION ${manual} ${component})
endfunction()
