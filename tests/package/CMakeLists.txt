# The libraries as their users get them, and the examples.
set(demo ${PROJECT_SOURCE_DIR}/tools/cli/demo)

function(regio_example_test name expected)
  add_test(NAME example_${name} COMMAND ${name} ${ARGN})
  set_tests_properties(example_${name} PROPERTIES PASS_REGULAR_EXPRESSION ${expected})
endfunction()
regio_example_test(finetune_c "accuracy on these images: (1\\.00|0\\.9)" ${demo}/fashion.onnx stripes.onnx)
regio_example_test(correlation_cpp "shape .1, 9, 5, 6.\nthe gradients hold")
if(TARGET finetune_cpp)
  regio_example_test(finetune_cpp "0\\.[01]. before, 0\\.[5-9]. after" ${demo}/fashion.onnx ${demo}/rotated-train.npz
                     rotated.onnx)
endif()

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR REGIO_SANITIZE)
  return()
endif()
set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_test(NAME exports COMMAND bash ${here}/exports.sh $<TARGET_FILE:regio_shared> ${CMAKE_NM})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64" AND CMAKE_BUILD_TYPE STREQUAL "Release")
  set(REGIO_MOST_BYTES 2700000 CACHE STRING "The size to which the test footprint holds the stripped library")
  add_test(NAME footprint COMMAND bash ${here}/footprint.sh ${CMAKE_STRIP} ${CMAKE_READELF} $<TARGET_FILE:regio_shared>
                                  ${REGIO_MOST_BYTES})
endif()
add_executable(reduced reduced.cpp)
target_include_directories(reduced PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(reduced PRIVATE regio::shared)
target_compile_options(reduced PRIVATE -O0 -frtti)
if(REGIO_LEAVE_OUT MATCHES losses)
  add_test(NAME reduced COMMAND reduced)
endif()
if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME example_tones_c COMMAND bash ${here}/tones.sh $<TARGET_FILE:tones_c> ${PROJECT_SOURCE_DIR}/tools/examples/tones.onnx)
endif()
if(REGIO_INSTALL AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME installed COMMAND bash ${here}/installed.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  # CMake would default to make, which need not be installed.
  set_tests_properties(installed PROPERTIES ENVIRONMENT "CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endif()
if(TARGET regio_cli AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME model_operators
           COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR} -B model_operators -G ${CMAKE_GENERATOR}
                   -DREGIO_BUILD_TOOLS=OFF -DREGIO_BUILD_TESTS=OFF -DREGIO_MODELS=${demo}/fashion.onnx
                   -DREGIO_OPERATORS=Erf -DREGIO_HOST_PROGRAM=$<TARGET_FILE:regio_cli>)
  set_tests_properties(model_operators PROPERTIES PASS_REGULAR_EXPRESSION
    "rules of Add,Cast,Constant,Conv,Div,Erf,Flatten,Gemm,GlobalAveragePool,MatMul,MaxPool,Mul,Relu,Reshape,Sub,Transpose\n")
endif()
