cuarch_require(GTest "libgtest-dev libgmock-dev" "gtest gmock")
include(GoogleTest)

# One program for each folder that holds `*_test.cpp` files: tests/cuda becomes `cuda_tests`.
file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */*_test.cpp)
list(TRANSFORM test_sources REPLACE "/.*" "" OUTPUT_VARIABLE areas)
list(REMOVE_DUPLICATES areas)
foreach(area IN LISTS areas)
  file(GLOB sources CONFIGURE_DEPENDS ${area}/*.cpp)
  add_executable(${area}_tests ${sources})
  target_include_directories(${area}_tests PRIVATE .)
  target_link_libraries(${area}_tests PRIVATE cuarch_cli GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${area}_tests WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" DISCOVERY_MODE PRE_TEST)
endforeach()
