cmake_minimum_required(VERSION 3.21...4.0)
project(nearplane LANGUAGES NONE)

option(NEARPLANE_WERROR "Treat compiler warnings as errors" OFF)

# Without the extension the package installs anyway and runs on Numba.
macro(skip_extension reason)
  if("$ENV{NEARPLANE_REQUIRE_CPP}" STREQUAL "1")
    message(FATAL_ERROR "NEARPLANE_REQUIRE_CPP=1, but ${reason}.")
  endif()
  message(WARNING "Installing without the C++ extension: ${reason}.")
  return()
endmacro()

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  skip_extension("no C++ compiler was found")
endif()
enable_language(CXX)
if(MSVC OR NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  skip_extension("the extension needs GCC or Clang")
endif()

# Instruction sets, narrowest first. The first also runs everything outside cpp/simd.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(known_isas baseline avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  set(known_isas neon neon_dot)
else()
  skip_extension("there are no kernels for ${CMAKE_SYSTEM_PROCESSOR}")
endif()
set(NEARPLANE_ISAS "${known_isas}" CACHE STRING "Instruction sets to compile, narrowest first")
set(flags_avx2 -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mavx512vnni)
set(flags_neon_dot -march=armv8.2-a+dotprod)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC reports the deliberately undefined vectors inside its own AVX-512 headers.
  list(APPEND flags_avx512 -Wno-uninitialized -Wno-maybe-uninitialized)
  # On Arm it notes a change of calling convention in GCC 10, which no exported function meets.
  set(flags_neon -Wno-psabi)
  list(APPEND flags_neon_dot -Wno-psabi)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move wide instructions into baseline code.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Threads REQUIRED)
find_package(Python COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  skip_extension("Python's development headers were not found")
endif()
find_package(pybind11 CONFIG REQUIRED)
# Packagers can set XSIMD_INCLUDE_DIR to a system copy of xsimd 14.
find_path(XSIMD_INCLUDE_DIR xsimd/xsimd.hpp PATH_SUFFIXES pythran REQUIRED NO_CMAKE_SYSTEM_PATH)

include_directories(cpp)
# Contraction is off so that a fused multiply-add happens only where the source asks for one.
add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off -fno-math-errno
                    $<$<BOOL:${NEARPLANE_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  # Hot loops join comparisons with | and & on purpose, to avoid branches.
  add_compile_options(-Wno-bitwise-instead-of-logical)
  # It blames us for a deprecated call inside the stable sort of GCC 12's library.
  add_compile_options(-Wno-deprecated-declarations)
endif()
foreach(isa IN LISTS NEARPLANE_ISAS)
  string(TOUPPER ${isa} name)
  add_compile_definitions(NEARPLANE_HAS_${name})
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS cpp/simd/*_kernels.cpp)
list(REMOVE_ITEM sources ${kernel_sources})
pybind11_add_module(_core ${sources})
target_link_libraries(_core PRIVATE Threads::Threads)
# The bindings hold no hot loop, and full optimisation doubles their compile time.
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
set_source_files_properties(${binding_sources} PROPERTIES COMPILE_OPTIONS -O1)

# The linker keeps the first copy of an inline function from the standard library, so the
# objects are linked narrowest first and no caller ends up with a wider copy than its own.
foreach(isa IN LISTS NEARPLANE_ISAS)
  add_library(kernels_${isa} OBJECT ${kernel_sources})
  target_compile_definitions(kernels_${isa} PRIVATE NEARPLANE_ISA=${isa})
  target_compile_options(kernels_${isa} PRIVATE ${flags_${isa}})
  target_include_directories(kernels_${isa} SYSTEM PRIVATE ${XSIMD_INCLUDE_DIR})
  target_link_libraries(_core PRIVATE kernels_${isa})
endforeach()

install(TARGETS _core LIBRARY DESTINATION nearplane/_backend)
