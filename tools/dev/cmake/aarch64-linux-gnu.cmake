# Cross-compiles for 64-bit ARM Linux with Debian's g++-aarch64-linux-gnu, and runs programs with qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
# Silences g++'s notes on calling conventions that changed in its version 10.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)

# The library and its tests use only the headers of their dependencies, so the host's packages serve.
list(APPEND CMAKE_PREFIX_PATH /usr/lib/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu/cmake)
