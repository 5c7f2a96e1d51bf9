# The libraries, their headers, the CMake and pkg-config packages, and the command line tool.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/regio)

install(TARGETS regio regio_shared EXPORT regio INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY core/include/ schema/include/ geometry/api/include/ tools/capi/include/ TYPE INCLUDE)
install(EXPORT regio NAMESPACE regio:: FILE regio-targets.cmake DESTINATION ${package_directory})

if(REGIO_BUILD_TOOLS)
  install(TARGETS regio_cli)
  set_target_properties(regio_data PROPERTIES EXPORT_NAME data)
  install(TARGETS regio_data EXPORT regio-data)
  install(DIRECTORY tools/data/include/ TYPE INCLUDE)
  install(EXPORT regio-data NAMESPACE regio:: FILE regio-data-targets.cmake DESTINATION ${package_directory})
endif()

write_basic_package_version_file(regio-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES tools/cmake/regio-config.cmake ${PROJECT_BINARY_DIR}/regio-config-version.cmake DESTINATION ${package_directory})

# Paths start from the file's own place, so that the installed tree can be moved.
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
get_target_property(runtime_flags regio REGIO_CXX_RUNTIME)
list(TRANSFORM runtime_flags PREPEND -l)
list(JOIN runtime_flags " " runtime_flags)
configure_file(tools/cmake/regio.pc.in regio.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/regio.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES LICENSE TYPE DOC)
