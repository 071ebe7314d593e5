// Wraps libstdc++'s header of this name, so that std::string's code is compiled into the target.
//
// Before C++20 that code stays in libstdc++.so, where no domain sees it compare or copy. Setting
// _GLIBCXX_EXTERN_TEMPLATE to -1 turns that off for std::string alone.
#pragma GCC system_header
#include_next <bits/c++config.h>

#if defined(WAYFUZZ) && _GLIBCXX_EXTERN_TEMPLATE > 0
#undef _GLIBCXX_EXTERN_TEMPLATE
#define _GLIBCXX_EXTERN_TEMPLATE -1
#endif
