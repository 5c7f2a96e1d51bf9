# What every source needs under MinGW.
add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN _POSIX_THREAD_SAFE_FUNCTIONS)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ spills AVX registers with aligned moves, to a stack that Windows aligns to 16 bytes only.
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-Wa,-muse-unaligned-vector-move>)
  # It warns that it ignores hidden visibility, which is the default in a DLL.
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-Wno-attributes>)
endif()
