find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(batches ${CMAKE_UNITY_BUILD})
set(CMAKE_UNITY_BUILD OFF)  # nanobind's own sources are compiled as it intends
nanobind_add_module(regio_python NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(regio_python PRIVATE regio::text)
target_compile_definitions(regio_python PRIVATE REGIO_VERSION="${PROJECT_VERSION}")

# The build tree holds the whole package, for PYTHONPATH=build/python.
set(package ${PROJECT_BINARY_DIR}/python/regio)
set_target_properties(regio_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                                              UNITY_BUILD "${batches}")
file(GLOB_RECURSE modules RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/regio CONFIGURE_DEPENDS regio/*.py regio/*.pyi regio/py.typed)
foreach(module ${modules})
  configure_file(regio/${module} ${package}/${module} COPYONLY)
endforeach()

if(SKBUILD)
  install(TARGETS regio_python DESTINATION regio)
  if(TARGET regio_cli)
    install(TARGETS regio_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
  endif()
endif()
