find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp integer/*.cpp product/*.cpp raster/*.cpp reduce/*.cpp tile/*.cpp)
set(kernels kernels/portable.cpp kernels/integer/portable.cpp kernels/decoding/portable.cpp kernels/rounded/portable.cpp)
set_property(SOURCE kernels/portable.cpp kernels/rounded/portable.cpp
             PROPERTY COMPILE_OPTIONS -fno-math-errno) # or square roots stay scalar
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)")
  set(kernels kernels/neon.cpp kernels/integer/neon.cpp kernels/integer/neon_dot.cpp kernels/integer/neon_i8mm.cpp)
  list(APPEND kernels kernels/decoding/neon.cpp kernels/decoding/neon_dot.cpp kernels/decoding/neon_i8mm.cpp)
  list(APPEND kernels kernels/rounded/neon_bfloat16.cpp)
  set_property(SOURCE kernels/integer/neon_dot.cpp kernels/decoding/neon_dot.cpp
               PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
  set_property(SOURCE kernels/integer/neon_i8mm.cpp kernels/decoding/neon_i8mm.cpp
               PROPERTY COMPILE_OPTIONS -march=armv8.2-a+i8mm)
  set_property(SOURCE kernels/rounded/neon_bfloat16.cpp PROPERTY COMPILE_OPTIONS -march=armv8.2-a+bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64|x64)")
  list(APPEND kernels kernels/avx2.cpp kernels/avx512.cpp kernels/decoding/avx2.cpp)
  list(APPEND kernels kernels/rounded/avx2.cpp kernels/rounded/avx512.cpp)
  set_property(SOURCE kernels/avx2.cpp kernels/rounded/avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2 -mfma -mprfchw)
  set_property(SOURCE kernels/avx512.cpp kernels/rounded/avx512.cpp
               PROPERTY COMPILE_OPTIONS -mavx512f -mavx512cd -mavx512dq -mavx512bw -mfma -mprfchw)
  set_property(SOURCE kernels/decoding/avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2 -mfma -mf16c)
  list(APPEND kernels kernels/integer/avx2.cpp kernels/integer/avx_vnni.cpp kernels/integer/avx512_vnni.cpp)
  list(APPEND kernels kernels/decoding/avx_vnni.cpp kernels/decoding/avx512_vnni.cpp)
  set_property(SOURCE kernels/integer/avx2.cpp kernels/integer/avx_vnni.cpp kernels/decoding/avx_vnni.cpp
               PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
  set_property(SOURCE kernels/integer/avx512_vnni.cpp kernels/decoding/avx512_vnni.cpp
               PROPERTY COMPILE_OPTIONS -mavx512f -mavx512bw)
endif()
# Kernels are optimised in every build: a helper that is not inlined could reach a narrower processor through the
# linker. They fuse a multiply and an add only where they say so, which keeps a tile's bits independent of its shape.
set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -O2 -ffp-contract=off -fno-sanitize=undefined)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # Its `flatten` inlines one level only. A helper that is left over would keep a tile's sums on the stack.
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -mllvm -inline-threshold=3000)
endif()
set_property(SOURCE ${kernels} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

add_library(regio_backend_cpu OBJECT ${sources} ${kernels})
target_compile_options(regio_backend_cpu PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(regio_backend_cpu PUBLIC regio_core Threads::Threads)
if(kernels MATCHES "neon|avx")
  find_package(xsimd REQUIRED)
  # Only the headers: Debian's xsimd target also names the optional library xtl, which need not be installed.
  get_target_property(xsimd_includes xsimd INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(regio_backend_cpu SYSTEM PRIVATE ${xsimd_includes})
endif()
if(EMSCRIPTEN)
  # One relaxed instruction makes a module invalid for a browser without them, so the choice is made by linking: ahead
  # of the library, these objects take the place of its own kernels.
  add_library(regio_relaxed_kernels OBJECT ${kernels})
  target_compile_options(regio_relaxed_kernels PRIVATE -mrelaxed-simd)
  target_link_libraries(regio_relaxed_kernels PRIVATE regio_core)
endif()
