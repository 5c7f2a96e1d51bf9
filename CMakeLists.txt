cmake_minimum_required(VERSION 3.21)
project(regio VERSION 0.1.0 DESCRIPTION "Runs and fine-tunes ONNX models on the device" LANGUAGES C CXX)

option(REGIO_BUILD_TOOLS "Build the data library and the command line tool" ${PROJECT_IS_TOP_LEVEL})
option(REGIO_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(REGIO_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-sign-compare
                    -ffunction-sections -fdata-sections $<$<BOOL:${REGIO_WERROR}>:-Werror>)

# One layer of the engine. Its time goes to planning, not to arithmetic, so it is optimised for size.
function(regio_layer name)
  add_library(${name} OBJECT ${ARGN})
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-Os>)
endfunction()

add_subdirectory(core)
add_subdirectory(schema)
add_subdirectory(backend_cpu)
add_subdirectory(geometry)
if(REGIO_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(REGIO_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
