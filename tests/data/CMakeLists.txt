if(NOT TARGET regio::data)
  return()
endif()
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
regio_test_suite(data regio::data JPEG::JPEG PNG::PNG)
target_compile_definitions(data_tests PRIVATE DATA_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures/"
  DEMO_MODEL="${PROJECT_SOURCE_DIR}/tools/cli/demo/fashion.onnx")
