# The tests themselves are run by tools/check_platform.sh java.
if(NOT TARGET regio_jni OR NOT TARGET regio::text)
  return()
endif()
add_executable(java_test_models EXCLUDE_FROM_ALL write_models.cpp ../api/models.cpp ../text/fixtures.cpp)
target_include_directories(java_test_models PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(java_test_models PRIVATE regio::text Catch2::Catch2)
target_compile_options(java_test_models PRIVATE -O0)
