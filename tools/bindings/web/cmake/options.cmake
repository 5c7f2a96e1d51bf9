# How the library is built for WebAssembly. CMake reads this right after project().
# Code that is compiled for threads also links into a module without any.
add_compile_options(-msimd128 -fwasm-exceptions -fno-pic -pthread)
set(REGIO_BUILD_TOOLS OFF CACHE BOOL "")
set(REGIO_BUILD_TESTS OFF CACHE BOOL "")
set(REGIO_INSTALL OFF CACHE BOOL "")
list(APPEND CMAKE_INCLUDE_PATH /include)
# Each check that links would first build Emscripten's C and C++ libraries.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
# The shared library is never built here. Taken for a static one, it would have the other's file name.
set_property(GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS TRUE)
