add_executable(time_gradient time_gradient.cpp)
target_link_libraries(time_gradient PRIVATE regio::regio)
