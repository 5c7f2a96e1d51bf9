if(NOT REGIO_BUILD_PYTHON OR NOT TARGET regio_cli)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)
add_test(NAME python COMMAND Python::Interpreter -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(python PROPERTIES ENVIRONMENT
                     "PYTHONPATH=${PROJECT_BINARY_DIR}/python;REGIO_PROGRAM=$<TARGET_FILE:regio_cli>;REGIO_SOUND=$<BOOL:${REGIO_SOUND}>")
