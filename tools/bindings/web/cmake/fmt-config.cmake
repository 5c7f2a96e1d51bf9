# The package that Debian's fmt brings turns down a 32-bit build, though only its headers are used.
find_path(REGIO_FMT_INCLUDE_DIR fmt/format.h REQUIRED)
add_library(fmt::fmt-header-only INTERFACE IMPORTED)
target_include_directories(fmt::fmt-header-only INTERFACE ${REGIO_FMT_INCLUDE_DIR})
