# As CMAKE_PROJECT_INCLUDE, this makes a build whose `avx512` kernels run on an AVX2 CPU.
find_path(SIMDE_INCLUDE_DIR simde/x86/avx512.h REQUIRED)
set(emulation_header ${CMAKE_CURRENT_LIST_DIR}/emulated_avx512.hpp)

function(emulate_avx512)
  get_target_property(flags kernels_avx512 COMPILE_OPTIONS)
  list(FILTER flags EXCLUDE REGEX "^-mavx512")
  set_target_properties(kernels_avx512 PROPERTIES COMPILE_OPTIONS "${flags}")
  # More optimisation would take longer than the tests.
  target_compile_options(kernels_avx512 PRIVATE -O1 -Wno-psabi -include ${emulation_header})
  target_compile_options(kernels_baseline PRIVATE -O1)
  target_include_directories(kernels_avx512 SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
  set_source_files_properties(cpp/simd/dispatch.cpp PROPERTIES COMPILE_OPTIONS
                              "-D__builtin_cpu_supports(name)=true")
endfunction()
cmake_language(DEFER CALL emulate_avx512)
