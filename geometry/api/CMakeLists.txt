# The library that apps link: the public API and every layer beneath it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(regio ${sources})
add_library(regio::regio ALIAS regio)
target_compile_options(regio PRIVATE $<$<CONFIG:Release>:-Os>)
target_compile_features(regio PUBLIC cxx_std_20)
target_include_directories(regio PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                        $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>
                                        $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/schema/include>)
foreach(layer regio_core regio_schema regio_geometry regio_train regio_backend_cpu)
  target_link_libraries(regio PRIVATE $<BUILD_INTERFACE:${layer}>)
endforeach()
find_package(Threads REQUIRED)
target_link_libraries(regio PRIVATE Threads::Threads)
