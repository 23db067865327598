/* Opening a shared library, the one part of the bindings that differs by platform. */
#ifdef _WIN32
#include <windows.h>
#define DRIVER_LIBRARY "nvcuda.dll"
static void *open_library(const char *name) { return (void *)LoadLibraryA(name); }
static void *find_symbol(void *library, const char *name) {
    return (void *)GetProcAddress((HMODULE)library, name);
}
static const char *library_error(void) { return "LoadLibrary failed"; }
#else
#include <dlfcn.h>
#define DRIVER_LIBRARY "libcuda.so.1"
static void *open_library(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }
static void *find_symbol(void *library, const char *name) { return dlsym(library, name); }
static const char *library_error(void) {
    const char *text = dlerror();
    return text ? text : "dlopen failed";
}
#endif
