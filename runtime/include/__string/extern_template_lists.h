// Wraps libc++'s header of this name, so that std::string's code is compiled into the target.
//
// The header lists the functions that stay in libc++ itself, where no domain sees them compare or copy.
#pragma GCC system_header
#include_next <__string/extern_template_lists.h>

#if defined(WAYFUZZ) && !defined(_LIBCPP_BUILDING_LIBRARY)
#undef _LIBCPP_STRING_V1_EXTERN_TEMPLATE_LIST
#undef _LIBCPP_STRING_UNSTABLE_EXTERN_TEMPLATE_LIST
#define _LIBCPP_STRING_V1_EXTERN_TEMPLATE_LIST(...)
#define _LIBCPP_STRING_UNSTABLE_EXTERN_TEMPLATE_LIST(...)
#endif
