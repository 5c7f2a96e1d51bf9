regio_test_suite(capi regio::shared)
target_sources(capi_tests PRIVATE ../api/models.cpp)
