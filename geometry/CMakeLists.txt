# The rules stand apart, so that the two largest sources of a unity build compile side by side.
file(GLOB_RECURSE rules CONFIGURE_DEPENDS rules/*.cpp)
regio_layer(regio_rules ${rules})
target_link_libraries(regio_rules PUBLIC regio_core)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${rules})
regio_layer(regio_geometry ${sources})
target_link_libraries(regio_geometry PUBLIC regio_core INTERFACE regio_rules $<TARGET_OBJECTS:regio_rules>)
