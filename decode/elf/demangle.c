#include "base/parse.h"
#include "decode/elf/symbols.h"

#include <setjmp.h>
#include <stdio.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

enum {
    /* The demanglers keep their tables on the stack, in proportion to the name. This bound stands in
     * for libiberty's own, which at 1 KB refuses names that real templates have. */
    MAX_MANGLED_SIZE = 4096,
    /* Back references let a short name expand exponentially. */
    MAX_DEMANGLED_SIZE = 64 * 1024,
};

struct output {
    struct buffer *out;
    size_t start;
    jmp_buf too_long;
};

typedef int demangler(const char *name, int options, demangle_callbackref append, void *context);

static void append(const char *text, size_t size, void *context)
{
    struct output *output = context;
    if (output->out->failed || output->out->size - output->start + size > MAX_DEMANGLED_SIZE)
        longjmp(output->too_long, 1);
    buffer_put(output->out, text, size);
}

static bool try_demangler(demangler *demangle, const char *name, int options, struct buffer *out)
{
    struct output output = {.out = out, .start = out->size};
    if (setjmp(output.too_long) == 0) {
        if (demangle(name, options, append, &output))
            return true;
    }
    out->size = output.start;
    return false;
}

void demangle_append(struct buffer *out, const char *name)
{
    const size_t length = strcspn(name, "@");
    const bool is_mangled = text_starts_with(name, "_Z") || text_starts_with(name, "_R");
    if (is_mangled && length < MAX_MANGLED_SIZE) {
        char bare[MAX_MANGLED_SIZE];
        memcpy(bare, name, length);
        bare[length] = '\0';
        /* Rust first: its legacy names are valid C++ too, with a hash that nobody wants to read. */
        if (try_demangler(rust_demangle_callback, bare, 0, out) ||
            try_demangler(cplus_demangle_v3_callback, bare,
                          DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT, out))
            name += length;
    }
    buffer_put(out, name, strlen(name));
}
