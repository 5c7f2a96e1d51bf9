find_package(Catch2 REQUIRED)

if(WIN32)
  set(system windows)
  set(failing_calls __imp_WriteFile __imp_FlushFileBuffers __imp__close __imp_MoveFileExW)
else()
  set(system posix)
  set(failing_calls write pwrite fsync close rename)
endif()

add_library(regio_test_main OBJECT support/main.cpp support/system_${system}.cpp)
target_include_directories(regio_test_main PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(regio_test_main PUBLIC Catch2::Catch2)
target_compile_options(regio_test_main PRIVATE -O0 -fno-sanitize=all)

# Builds every source of tests/<name> into the program <name>_tests and registers it with CTest.
function(regio_test_suite name)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*.cpp)
  add_executable(${name}_tests ${sources})
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_tests PRIVATE regio_test_main ${ARGN})
  target_compile_options(${name}_tests PRIVATE -O0)  # Catch2's macros take longer to optimise than to run
  if(REGIO_SANITIZE)
    target_compile_definitions(${name}_tests PRIVATE REGIO_SANITIZED)
    target_compile_options(${name}_tests PRIVATE -fno-sanitize=undefined)  # it is the library that is on trial
    set(filter "~[large]~[.]")  # those tagged [large] would take minutes, or measure resident memory
  endif()
  if(name STREQUAL api)
    # Half of the longest suite's time, which so runs beside the other half.
    add_test(NAME api_sweep COMMAND api_tests "[sweep]")
    if(NOT REGIO_SANITIZE)
      # In a process of its own: allocations that wander over the holes of earlier tests' heap would look like growth.
      add_test(NAME api_resident COMMAND api_tests "[resident]")
    endif()
    set(filter "${filter}~[sweep]~[resident]~[.]")
  endif()
  add_test(NAME ${name} COMMAND ${name}_tests ${filter})
endfunction()

# Lets a suite make the library's system calls fail; see support/failing_calls.hpp.
function(regio_wrap_system_calls target)
  target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/failing_calls_${system}.cpp)
  list(TRANSFORM failing_calls PREPEND LINKER:--wrap=)
  target_link_options(${target} PRIVATE ${failing_calls})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
