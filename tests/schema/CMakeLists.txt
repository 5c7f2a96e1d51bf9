regio_test_suite(schema regio_core regio_schema)
target_compile_definitions(schema_tests PRIVATE SCHEMA_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures/")
regio_wrap_system_calls(schema_tests)
