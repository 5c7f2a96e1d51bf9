find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(nlohmann_json REQUIRED)

set(demo_names fashion.onnx rotated-train.npz rotated-test.npz fashion-credits.txt)
list(TRANSFORM demo_names PREPEND demo/ OUTPUT_VARIABLE demo_paths)
list(JOIN demo_names "," demo_names)
set(demo_source ${CMAKE_CURRENT_BINARY_DIR}/demo_files.cpp)
add_custom_command(
  OUTPUT ${demo_source}
  COMMAND ${CMAKE_COMMAND} -DNAMES=${demo_names} -DOUTPUT=${demo_source} -P ${CMAKE_CURRENT_SOURCE_DIR}/demo/embed.cmake
  DEPENDS demo/embed.cmake ${demo_paths}
  VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(regio_cli ${sources} ${demo_source})
target_include_directories(regio_cli PRIVATE . ${PROJECT_SOURCE_DIR})
set_target_properties(regio_cli PROPERTIES OUTPUT_NAME regio)
target_link_libraries(regio_cli PRIVATE regio::data regio::text CLI11::CLI11 ${fmt_library} ICU::uc nlohmann_json::nlohmann_json)
if(WIN32)
  enable_language(RC)
  target_sources(regio_cli PRIVATE ${PROJECT_SOURCE_DIR}/core/os/windows/program.rc)
endif()
target_compile_definitions(regio_cli PRIVATE REGIO_VERSION="${PROJECT_VERSION}")
target_compile_options(regio_cli PRIVATE $<$<CONFIG:Release>:-Os>)
