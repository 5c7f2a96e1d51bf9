# The suite runs on POSIX, and reaches the program for Windows through Wine; see workplace.hpp.
if(NOT TARGET regio_cli OR WIN32)
  return()
endif()
find_package(nlohmann_json REQUIRED)
regio_test_suite(cli regio::data nlohmann_json::nlohmann_json)
target_sources(cli_tests PRIVATE ../api/models.cpp)
add_dependencies(cli_tests regio_cli)
target_compile_definitions(cli_tests PRIVATE REGIO_PROGRAM="$<TARGET_FILE:regio_cli>")
