# Builds on its own too, against an installed regio: cmake -S tools/examples -B examples
cmake_minimum_required(VERSION 3.21)
project(regio_examples LANGUAGES C CXX)
if(NOT TARGET regio::regio)
  find_package(regio REQUIRED OPTIONAL_COMPONENTS data)
endif()

add_executable(finetune_c finetune.c)
target_link_libraries(finetune_c PRIVATE regio::shared)

add_executable(tones_c tones.c)
target_link_libraries(tones_c PRIVATE regio::shared)

add_executable(correlation_cpp correlation.cpp)
target_link_libraries(correlation_cpp PRIVATE regio::shared)

if(TARGET regio::data)
  add_executable(finetune_cpp finetune.cpp)
  target_link_libraries(finetune_cpp PRIVATE regio::data)
endif()
