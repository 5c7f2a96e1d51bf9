# Writes the C++ file OUTPUT, which defines demo_files() to hold the files NAMES (comma-separated) of this folder.
string(REPLACE "," ";" NAMES "${NAMES}")
set(rows "")
foreach(name ${NAMES})
  file(SIZE ${CMAKE_CURRENT_LIST_DIR}/${name} size)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND rows "{\"${name}\", {\"${escaped}\", ${size}}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"demo.hpp\"\n"
                     "std::vector<regio::cli::EmbeddedFile> regio::cli::demo_files() { return {\n${rows}}; }\n")
