# Leaves out every rule that neither REGIO_MODELS nor REGIO_OPERATORS asks for; see core/built.hpp.
if(NOT REGIO_MODELS AND NOT REGIO_OPERATORS)
  return()
endif()
if(REGIO_MODELS)
  find_program(REGIO_HOST_PROGRAM regio HINTS ${PROJECT_SOURCE_DIR}/build/bin NO_CMAKE_FIND_ROOT_PATH
               DOC "A regio command that runs on this machine, to list the operators of REGIO_MODELS")
  if(NOT REGIO_HOST_PROGRAM)
    message(FATAL_ERROR "REGIO_MODELS needs a regio command that runs on this machine. Build the preset `default` "
                        "first, name one with REGIO_HOST_PROGRAM, or list the operators in REGIO_OPERATORS.")
  endif()
endif()

# Training adds these to a graph, for new heads and for adapters.
set(kept Add Cast Constant Div Flatten GlobalAveragePool MatMul Mul Reshape Sub Transpose)
string(REPLACE "," ";" named "${REGIO_OPERATORS}")
list(APPEND kept ${named})
foreach(model ${REGIO_MODELS})
  cmake_path(ABSOLUTE_PATH model BASE_DIRECTORY ${CMAKE_SOURCE_DIR})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${model})
  execute_process(COMMAND ${REGIO_HOST_PROGRAM} inspect ${model} --operators
                  RESULT_VARIABLE status OUTPUT_VARIABLE listed ERROR_VARIABLE complaint)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "REGIO_HOST_PROGRAM (${REGIO_HOST_PROGRAM}) cannot list the operators of ${model}: "
                        "${status}\n${complaint}")
  endif()
  # The names come from a file and go to the compiler, so only plain words pass.
  string(REGEX MATCHALL "[A-Za-z0-9_]+" operators "${listed}")
  list(APPEND kept ${operators})
endforeach()
list(REMOVE_DUPLICATES kept)
list(SORT kept)
list(JOIN kept "," kept)
message(STATUS "regio keeps the rules of ${kept}")
target_compile_definitions(regio_core PUBLIC REGIO_OPERATORS="${kept}")
if(NOT kept MATCHES "Quantize|QLinear|QGemm|Integer|NBits")
  target_compile_definitions(regio_core PUBLIC REGIO_NO_INTEGER_PRODUCTS)
endif()
