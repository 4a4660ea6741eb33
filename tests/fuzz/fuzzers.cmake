# The libFuzzer programs, which scripts/fuzz builds and runs. Everything is compiled under ASan and UBSan.

add_executable(fuzzers tests/fuzz/fuzzer.cc)
target_include_directories(fuzzers PRIVATE tests)
target_link_libraries(fuzzers PRIVATE cuarch_cli)
target_link_options(fuzzers PRIVATE -fsanitize=fuzzer,address,undefined)
foreach(name IN ITEMS fatbin cubin ptx elf pe zip name any pipe record index layers slim
    manifest lock words commands log output text)
  add_custom_command(TARGET fuzzers POST_BUILD
    COMMAND "${CMAKE_COMMAND}" -E create_symlink fuzzers "$<TARGET_FILE_DIR:fuzzers>/fuzz_${name}")
endforeach()
