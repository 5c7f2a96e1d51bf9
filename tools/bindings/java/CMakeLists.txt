# libregio_jni, which holds the whole engine, and on the desktop regio.jar. Gradle compiles the Java of the AAR itself.
file(GLOB sources CONFIGURE_DEPENDS jni/*.cpp)
add_library(regio_jni SHARED ${sources})
target_link_libraries(regio_jni PRIVATE regio::regio)
target_compile_options(regio_jni PRIVATE $<$<CONFIG:Release>:-Os>)
if(CMAKE_SYSTEM_NAME MATCHES "Linux|Android")
  target_link_options(regio_jni PRIVATE LINKER:--gc-sections,--exclude-libs,ALL,-z,max-page-size=16384)
endif()
if(ANDROID)
  return()
endif()

find_package(Java REQUIRED COMPONENTS Development)
find_package(JNI REQUIRED COMPONENTS JVM)
target_include_directories(regio_jni SYSTEM PRIVATE ${JNI_INCLUDE_DIRS})
include(UseJava)
set(CMAKE_JAVA_COMPILE_FLAGS --release 8)  # what Android 9 has
file(GLOB sources CONFIGURE_DEPENDS src/main/java/regio/*.java)
add_jar(regio_jar ${sources} OUTPUT_NAME regio OUTPUT_DIR ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
