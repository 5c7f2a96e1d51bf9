# The libraries that apps link: the public API and every layer beneath it. Both are made of the same objects.
set(layers regio_core regio_schema regio_geometry regio_rules regio_backend_cpu)
foreach(room images session generate edit folder recipe loss tasks train api c)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${room}/*.cpp)
  regio_layer(regio_${room} ${sources})
  target_include_directories(regio_${room} PUBLIC include)
  target_link_libraries(regio_${room} PUBLIC regio_core regio_schema)
  list(APPEND layers regio_${room})
endforeach()
target_compile_definitions(regio_c PRIVATE REGIO_VERSION="${PROJECT_VERSION}")
# Apps derive from its classes, so these keep their type information in a build with -fno-rtti.
set_source_files_properties(api/dataset.cpp PROPERTIES COMPILE_OPTIONS -frtti SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(images/shrinking.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>
                                                            SKIP_UNITY_BUILD_INCLUSION ON)
# These read every element of the data or of a weight.
set_source_files_properties(session/feeds.cpp edit/lora/low_rank.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_UNITY_BUILD_INCLUSION ON)

find_package(Threads REQUIRED)
add_library(regio STATIC)
add_library(regio_shared SHARED)
add_library(regio::regio ALIAS regio)
add_library(regio::shared ALIAS regio_shared)
foreach(library regio regio_shared)
  target_compile_features(${library} INTERFACE cxx_std_20)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>
                                                  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/schema/include>)
  foreach(layer ${layers})
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:${layer}>)
  endforeach()
  target_link_libraries(${library} PRIVATE Threads::Threads)
endforeach()

if(links_layers_as_one)
  # Between partitions, a file's own thread-local variable would be exported.
  target_link_options(regio_shared PRIVATE -flto-partition=one)
  # An app's compiler may be of another version, which cannot read this one's intermediate code.
  add_custom_command(TARGET regio POST_BUILD COMMAND ${CMAKE_OBJCOPY} --remove-section=.gnu.lto_* $<TARGET_FILE:regio>
                     VERBATIM)
endif()

# A project in C alone links with the C compiler, which does not add the C++ runtime.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_ITEM cxx_runtime ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_DUPLICATES cxx_runtime)
foreach(runtime ${cxx_runtime})
  target_link_libraries(regio INTERFACE $<$<LINK_LANGUAGE:C>:${runtime}>)
endforeach()
set_target_properties(regio PROPERTIES REGIO_CXX_RUNTIME "${cxx_runtime}")

set_target_properties(regio_shared PROPERTIES OUTPUT_NAME regio EXPORT_NAME shared VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR})
if(APPLE)
  target_link_options(regio_shared PRIVATE LINKER:-dead_strip)
elseif(WIN32)
  target_link_options(regio_shared PRIVATE LINKER:--gc-sections)
  # The objects ask for the DLL's exports, which a program with the static library must not get.
  add_custom_command(TARGET regio POST_BUILD COMMAND ${CMAKE_OBJCOPY} --remove-section=.drectve $<TARGET_FILE:regio>)
else()
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
  target_link_options(regio_shared PRIVATE LINKER:--gc-sections,--version-script=${exports},-z,max-page-size=16384)
  # Link-time optimisation makes the code here, and does not inherit these from the compiler.
  target_link_options(regio_shared PRIVATE -ffunction-sections -fdata-sections)
  # Templates leave many functions with equal code. The default linker of GCC cannot fold them, and its gold can.
  include(CheckLinkerFlag)
  set(fold_equal_code -fuse-ld=gold -Wl,--icf=all)
  check_linker_flag(CXX "${fold_equal_code}" REGIO_HAS_GOLD)
  if(REGIO_HAS_GOLD)
    target_link_options(regio_shared PRIVATE "$<$<CONFIG:Release>:${fold_equal_code}>")
  endif()
  set_target_properties(regio_shared PROPERTIES LINK_DEPENDS ${exports})
endif()
