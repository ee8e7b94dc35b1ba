#include "base/shared_library.h"

#include <dlfcn.h>
#include <string.h>

static lk_status find_symbols(const char *title, const char *file, void *library,
                              const lk_symbol *symbols, size_t symbol_count, void *functions) {
    for (const lk_symbol *symbol = symbols; symbol < symbols + symbol_count; symbol++) {
        void *address = dlsym(library, symbol->name);
        if (!address)
            return lk_fail(LK_BAD_INPUT, "%s has no function %s; install a newer %s", file,
                           symbol->name, title);
        memcpy((char *)functions + symbol->offset, &address, sizeof address);
    }
    return lk_ok();
}

lk_status lk_shared_library_load(const char *title, const char *const *files,
                                 const lk_symbol *symbols, size_t symbol_count, void *functions) {
    lk_status first_failure = lk_ok();
    for (; *files; files++) {
        void *library = dlopen(*files, RTLD_NOW | RTLD_LOCAL);
        if (library) return find_symbols(title, *files, library, symbols, symbol_count, functions);
        if (!first_failure.code)
            first_failure =
                lk_fail(LK_BAD_INPUT,
                        "cannot load %s (%s); install it, or add its folder to LD_LIBRARY_PATH",
                        title, dlerror());
    }
    return first_failure;
}
