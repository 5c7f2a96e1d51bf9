find_package(fmt REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(regio_text STATIC ${sources})
add_library(regio::text ALIAS regio_text)
target_include_directories(regio_text PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                      PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(regio_text PUBLIC regio::data PRIVATE ${fmt_library} ICU::uc $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
regio_use_library(regio_text pcre2.h pcre2-8)
target_compile_options(regio_text PRIVATE $<$<CONFIG:Release>:-O2>)
