find_package(xsimd REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)")
  set(kernels kernels/neon.cpp)
else()
  set(kernels kernels/sse2.cpp kernels/avx2.cpp kernels/avx512.cpp)
  set_property(SOURCE kernels/avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
  set_property(SOURCE kernels/avx512.cpp PROPERTY COMPILE_OPTIONS -mavx512f -mavx512cd -mavx512dq -mavx512bw -mfma)
endif()
# Kernels are optimised in every build: a helper that is not inlined could reach a narrower processor through the
# linker. They fuse a multiply and an add only where they say so, which keeps a tile's bits independent of its shape.
set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -O2 -ffp-contract=off -fno-sanitize=undefined)
set_property(SOURCE ${kernels} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

add_library(regio_backend_cpu OBJECT ${sources} ${kernels})
target_compile_options(regio_backend_cpu PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(regio_backend_cpu PUBLIC regio_core Threads::Threads)
# Only the headers: Debian's xsimd target also names the optional library xtl, which need not be installed.
get_target_property(xsimd_includes xsimd INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(regio_backend_cpu SYSTEM PRIVATE ${xsimd_includes})
