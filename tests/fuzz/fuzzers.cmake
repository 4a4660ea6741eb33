# The libFuzzer programs, which scripts/fuzz builds and runs: a copy of the readers, of the audit and of what
# they rest on, under ASan and UBSan.

set(fuzzed ${core_sources})
list(FILTER fuzzed INCLUDE REGEX "/src/(binary|audit|cuda|util)/[^/]*$")
list(FILTER fuzzed EXCLUDE REGEX "/(toml|arch_list|pytorch|against_plan|match_module|diff)[a-z_]*\\.cpp$")
add_library(cuarch_fuzzed STATIC ${fuzzed} "${PROJECT_BINARY_DIR}/generated/embedded.cpp")
cuarch_unity(cuarch_fuzzed)
target_include_directories(cuarch_fuzzed PUBLIC $<TARGET_PROPERTY:cuarch_core,INCLUDE_DIRECTORIES> tests)
target_link_libraries(cuarch_fuzzed PUBLIC $<TARGET_PROPERTY:cuarch_core,LINK_LIBRARIES>)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(cuarch_fuzzed PUBLIC -g1 ${sanitizers})

add_executable(fuzzers tests/fuzz/fuzzer.cc)
target_link_libraries(fuzzers PRIVATE cuarch_fuzzed)
target_link_options(fuzzers PRIVATE ${sanitizers})
foreach(name IN ITEMS fatbin cubin ptx elf pe zip name any)
  add_custom_command(TARGET fuzzers POST_BUILD
    COMMAND "${CMAKE_COMMAND}" -E create_symlink fuzzers "$<TARGET_FILE_DIR:fuzzers>/fuzz_${name}")
endforeach()
