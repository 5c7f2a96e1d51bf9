# The C API. It is written on the public C++ headers, and is part of both libraries.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
regio_layer(regio_capi ${sources})
target_include_directories(regio_capi PRIVATE $<TARGET_PROPERTY:regio,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(regio_capi PRIVATE REGIO_VERSION="${PROJECT_VERSION}")
foreach(library regio regio_shared)
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:regio_capi>)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endforeach()
