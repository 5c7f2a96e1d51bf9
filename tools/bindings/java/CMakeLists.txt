# libregio_jni, which holds the whole engine, and on the desktop regio.jar. Gradle compiles the Java of the AAR itself.
if(NOT ANDROID)
  find_package(JNI REQUIRED COMPONENTS JVM)
endif()

# The binding over `engine`, which is regio::regio or regio::text. Further arguments go to add_library.
function(regio_jni_library name engine)
  file(GLOB sources CONFIGURE_DEPENDS jni/*.cpp)
  if(engine STREQUAL regio::text)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS jni/*.cpp)
  endif()
  add_library(${name} SHARED ${ARGN} ${sources})
  target_link_libraries(${name} PRIVATE ${engine})
  target_include_directories(${name} SYSTEM PRIVATE ${JNI_INCLUDE_DIRS})
  target_compile_definitions(${name} PRIVATE REGIO_JNI_HAS_TEXT=$<STREQUAL:${engine},regio::text>)
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-Os>)
  if(CMAKE_SYSTEM_NAME MATCHES "Linux|Android")
    target_link_options(${name} PRIVATE LINKER:--no-undefined,--gc-sections,--exclude-libs,ALL,-z,max-page-size=16384)
  endif()
endfunction()

if(TARGET regio::text)
  regio_jni_library(regio_jni regio::text)
  # What a build without it gives, for the tests.
  regio_jni_library(regio_jni_core regio::regio EXCLUDE_FROM_ALL)
  set_target_properties(regio_jni_core PROPERTIES OUTPUT_NAME regio_jni LIBRARY_OUTPUT_DIRECTORY core)
else()
  regio_jni_library(regio_jni regio::regio)
endif()
if(ANDROID)
  return()
endif()

find_package(Java REQUIRED COMPONENTS Development)
include(UseJava)
set(CMAKE_JAVA_COMPILE_FLAGS --release 8)  # what Android 9 has
file(GLOB sources CONFIGURE_DEPENDS src/main/java/regio/*.java)
add_jar(regio_jar ${sources} OUTPUT_NAME regio OUTPUT_DIR ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
