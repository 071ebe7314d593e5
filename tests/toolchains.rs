//! Other C++ libraries, C libraries, allocators and builds of clang.
