# Writes the C++ file OUTPUT, which defines demo_files() to hold the files NAMES (comma-separated) of this folder.
# Each is an array, and so a section, of its own. As literals they would share one with the command's messages; Linux
# caches what the linker writes at once as one block, and may map all of it for a message, which adds to the peak.
string(REPLACE "," ";" NAMES "${NAMES}")
set(arrays "")
set(rows "")
foreach(name ${NAMES})
  string(MAKE_C_IDENTIFIER ${name} array)
  file(SIZE ${CMAKE_CURRENT_LIST_DIR}/${name} size)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND arrays "static const char ${array}[] = \"${escaped}\";\n")
  string(APPEND rows "{\"${name}\", {${array}, ${size}}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"demo.hpp\"\n${arrays}"
                     "std::vector<regio::cli::EmbeddedFile> regio::cli::demo_files() { return {\n${rows}}; }\n")
