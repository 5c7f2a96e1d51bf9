if(NOT TARGET regio::text)
  return()
endif()
regio_test_suite(text regio::text)
target_sources(text_tests PRIVATE ../api/models.cpp)

if(REGIO_BUILD_PYTHON AND TARGET regio_cli)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME text_peers COMMAND Python::Interpreter -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(text_peers PROPERTIES ENVIRONMENT
                       "PYTHONPATH=${PROJECT_BINARY_DIR}/python;REGIO_PROGRAM=$<TARGET_FILE:regio_cli>")
endif()
