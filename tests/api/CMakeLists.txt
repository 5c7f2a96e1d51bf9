regio_test_suite(api regio::regio)
target_compile_definitions(api_tests PRIVATE REGIO_API_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
regio_wrap_system_calls(api_tests)
