# tools/check_platform.sh runs the same test for Java and JavaScript.
if(NOT REGIO_BUILD_PYTHON OR NOT TARGET regio_cli)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)
add_test(NAME interfaces COMMAND Python::Interpreter -B -m pytest -q -p no:cacheprovider -k "not Java" ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(interfaces PROPERTIES ENVIRONMENT "REGIO_BUILD=${PROJECT_BINARY_DIR}")
