regio_test_suite(rules regio_geometry regio_backend_cpu regio_schema regio_core)
target_compile_definitions(rules_tests PRIVATE REGIO_OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")
