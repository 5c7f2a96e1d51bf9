find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(regio_data STATIC ${sources})
add_library(regio::data ALIAS regio_data)
target_include_directories(regio_data PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(regio_data PUBLIC regio::regio PRIVATE fmt::fmt ZLIB::ZLIB)
target_compile_options(regio_data PRIVATE $<$<CONFIG:Release>:-O2>)
