find_path(REGIO_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
regio_layer(regio_schema ${sources})
target_link_libraries(regio_schema PUBLIC regio_core)
target_include_directories(regio_schema PUBLIC include)
target_include_directories(regio_schema SYSTEM PRIVATE ${REGIO_PROTOZERO_INCLUDE_DIR})
# At -Os the checksum's inner loop is not inlined.
set_source_files_properties(checksum.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2> SKIP_UNITY_BUILD_INCLUSION ON)
