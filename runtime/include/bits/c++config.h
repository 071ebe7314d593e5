// Stands in front of libstdc++'s header. Before C++20, std::string's code stays in libstdc++.so, where
// no domain sees it compare or copy. The value -1 has it compiled into the target.
#pragma GCC system_header
#include_next <bits/c++config.h>

#if defined(WAYFUZZ) && _GLIBCXX_EXTERN_TEMPLATE > 0
#undef _GLIBCXX_EXTERN_TEMPLATE
#define _GLIBCXX_EXTERN_TEMPLATE -1
#endif
