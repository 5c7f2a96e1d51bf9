regio_test_suite(engine regio_core regio_geometry regio_backend_cpu)
# The reference interpreter does real arithmetic.
set_source_files_properties(interpreter.cpp PROPERTIES COMPILE_OPTIONS -O1 SKIP_UNITY_BUILD_INCLUSION ON)
if(CMAKE_CROSSCOMPILING_EMULATOR MATCHES "qemu")
  # The whole suite takes minutes under an emulator.
  add_test(NAME engine_kernels COMMAND engine_tests [kernels],[gradient],[pool])
  add_test(NAME engine_kernels_without_dot COMMAND engine_tests [integer][kernels])
  set_tests_properties(engine_kernels PROPERTIES ENVIRONMENT QEMU_CPU=max)
  set_tests_properties(engine_kernels_without_dot PROPERTIES ENVIRONMENT QEMU_CPU=cortex-a53)
endif()
