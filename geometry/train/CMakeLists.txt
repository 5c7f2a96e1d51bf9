file(GLOB sources CONFIGURE_DEPENDS *.cpp)
regio_layer(regio_train ${sources})
target_link_libraries(regio_train PUBLIC regio_core regio_schema)
target_include_directories(regio_train PUBLIC ../api/include)  # the public option and result types
# These read every element of the data or of a weight.
set_source_files_properties(feeds.cpp lora_merge.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>
                                                                SKIP_UNITY_BUILD_INCLUSION ON)
