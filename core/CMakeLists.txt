find_package(fmt REQUIRED)
find_path(REGIO_FP16_INCLUDE_DIR fp16.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
regio_layer(regio_core ${sources})
# Only text.cpp holds fmt's implementation, so the library needs no libfmt at run time.
get_target_property(fmt_includes fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)
set_source_files_properties(text.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(regio_core PUBLIC ${PROJECT_SOURCE_DIR} include)
target_include_directories(regio_core SYSTEM PUBLIC ${fmt_includes} PRIVATE ${REGIO_FP16_INCLUDE_DIR})
