regio_test_suite(schema regio_core regio_schema)
target_compile_definitions(schema_tests PRIVATE SCHEMA_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures/")
# storage_test.cpp makes these calls fail.
target_link_options(schema_tests PRIVATE LINKER:--wrap=write,--wrap=fsync,--wrap=close,--wrap=rename)
