/* Marks the declarations that the shared library exports. */
#pragma once

#if defined(__GNUC__)
#define REGIO_API __attribute__((visibility("default")))
#else
#define REGIO_API
#endif
