add_executable(job_c job.c)
target_link_libraries(job_c PRIVATE regio::text)

add_executable(job_cpp job.cpp)
target_link_libraries(job_cpp PRIVATE regio::text)
