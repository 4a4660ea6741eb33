# How each fetched library becomes part of the program. `cuarch_build_<name>(target folder)` gives the target
# its headers and static code, from the unpacked download in `folder`.

# An installation carries the licence of everything that is linked in.
function(cuarch_keep_licence name)
  file(GLOB files ${ARGN})
  if(NOT files)
    message(FATAL_ERROR "The download of ${name} has no licence at ${ARGN}")
  endif()
  set(destination share/licenses/cuarch)
  if(SKBUILD)
    set(destination "${SKBUILD_METADATA_DIR}/licenses")
  endif()
  install(FILES ${files} DESTINATION "${destination}/third-party/${name}")
endfunction()

# A conda package that holds headers, and perhaps lib<name>.a.
function(cuarch_take_package name target folder)
  if(EXISTS "${folder}/include")
    target_include_directories(${target} SYSTEM INTERFACE "${folder}/include")
  endif()
  if(EXISTS "${folder}/lib/lib${name}.a")
    target_link_libraries(${target} INTERFACE "${folder}/lib/lib${name}.a")
  endif()
  cuarch_keep_licence(${name} "${folder}/info/licenses/*")
endfunction()

# Compiles the sources that follow into `target`, whose users get the headers under `headers`.
function(cuarch_compile_sources target headers)
  add_library(${target}_code STATIC ${ARGN})
  target_include_directories(${target}_code SYSTEM PUBLIC "${headers}")
  target_compile_options(${target}_code PRIVATE -O2 -w -ffunction-sections)
  target_compile_definitions(${target}_code PRIVATE NDEBUG)
  set_target_properties(${target}_code PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
  target_link_libraries(${target} INTERFACE ${target}_code)
endfunction()

# The formats that cuarch asks libarchive for need only these, and neither OpenSSL nor libxml2.
function(cuarch_build_archive target folder)
  cuarch_take_package(archive ${target} "${folder}")
  cuarch_dependency(bz2 LIBRARY bz2 DEBIAN libbz2-dev CONDA bzip2)
  cuarch_dependency(lzma LIBRARY lzma DEBIAN liblzma-dev CONDA liblzma-devel)
  target_link_libraries(${target} INTERFACE cuarch::bz2 cuarch::lzma cuarch::lz4 cuarch::z cuarch::zstd)
  # Some builds of it call GNU libiconv. cuarch itself uses the C library's iconv, so it takes no header.
  cuarch_pin(iconv ${CMAKE_SYSTEM_PROCESSOR} needs_libiconv)
  if(needs_libiconv)
    cuarch_download(iconv ${CMAKE_SYSTEM_PROCESSOR} iconv)
    target_link_libraries(${target} INTERFACE "${iconv}/lib/libiconv.a")
    cuarch_keep_licence(iconv "${iconv}/info/licenses/*")
  endif()
endfunction()

function(cuarch_build_deflate target folder)
  set(source "${folder}/libdeflate")
  cuarch_compile_sources(${target} "${source}" "${source}/lib/deflate_compress.c" "${source}/lib/utils.c")
  cuarch_keep_licence(deflate "${source}/COPYING")
endfunction()

# conda-forge has fmt only as a shared library. Its header-only form would be compiled again in every source,
# which doubles the build, so it is compiled once here.
function(cuarch_build_fmt target folder)
  file(CONFIGURE OUTPUT generated/fmt.cpp CONTENT [[
    #include <fmt/format-inl.h>
    template auto fmt::detail::decimal_point_impl<char>(locale_ref) -> char;
    template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
  ]])
  cuarch_compile_sources(${target} "${folder}/include" "${PROJECT_BINARY_DIR}/generated/fmt.cpp")
  cuarch_keep_licence(fmt "${folder}/info/licenses/*")
endfunction()

# conda-forge has libiberty only as a part of GCC.
function(cuarch_build_iberty target folder)
  file(GLOB archive "${folder}/lib/gcc/*/*/libiberty.a")
  target_link_libraries(${target} INTERFACE "${archive}")
  cuarch_keep_licence(iberty "${folder}/share/licenses/gcc/*")
endfunction()

# ISA-L is mostly assembly, and its own makefile knows which files each processor takes.
function(cuarch_build_isal target folder)
  set(source "${folder}/src/isal/isa-l")
  cuarch_download(make ${CMAKE_HOST_SYSTEM_PROCESSOR} make)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    cuarch_download(nasm ${CMAKE_HOST_SYSTEM_PROCESSOR} nasm)
    set(assembler "AS=${nasm}/bin/nasm")
  else()
    set(assembler "arch=${CMAKE_SYSTEM_PROCESSOR}" "AS=${CMAKE_C_COMPILER} -D__ASSEMBLY__ -c")
  endif()
  add_custom_command(OUTPUT "${source}/bin/isa-l.a"
    COMMAND "${make}/bin/make" --silent --makefile Makefile.unx lib "units=crc igzip" "DEBUG="
            "host_cpu=${CMAKE_SYSTEM_PROCESSOR}" "CC=${CMAKE_C_COMPILER}" "AR=${CMAKE_AR}" ${assembler}
    WORKING_DIRECTORY "${source}"
    COMMENT "Building ISA-L"
    VERBATIM)
  add_custom_target(${target}_code DEPENDS "${source}/bin/isa-l.a")
  add_dependencies(${target} ${target}_code)
  file(CREATE_LINK include "${source}/isa-l" SYMBOLIC)
  target_include_directories(${target} SYSTEM INTERFACE "${source}")
  target_link_libraries(${target} INTERFACE "${source}/bin/isa-l.a")
  cuarch_keep_licence(isal "${source}/LICENSE")
endfunction()

function(cuarch_build_lz4 target folder)
  set(source "${folder}/lz4libs")
  cuarch_compile_sources(${target} "${source}" "${source}/lz4.c" "${source}/lz4hc.c")
  cuarch_keep_licence(lz4 "${source}/lz4.h")
endfunction()

function(cuarch_build_minizip target folder)
  file(GLOB contrib "${folder}/zlib-*/contrib")
  cuarch_compile_sources(${target} "${contrib}" "${contrib}/minizip/zip.c" "${contrib}/minizip/ioapi.c")
  target_compile_definitions(${target}_code PRIVATE NOCRYPT)
  target_link_libraries(${target}_code PUBLIC cuarch::z)
  cuarch_keep_licence(minizip "${contrib}/minizip/zip.h")
endfunction()

function(cuarch_build_zstd target folder)
  cuarch_compile_sources(${target} "${folder}/zstd" "${folder}/zstd/zstd.c")
  target_link_libraries(${target}_code PUBLIC Threads::Threads)
  cuarch_keep_licence(zstd "${folder}/zstd/LICENSE")
endfunction()
