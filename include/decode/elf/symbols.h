/* The names of an image's functions. Its symbols are read at the first look-up. */
#pragma once

#include "base/buffer.h"
#include "decode/elf/image.h"

/* A name may end in " [file.c]", which tells it from a namesake, and in aliases that each start with this. */
#define ALIAS_MARK " [or "

struct symbol {
    const char *name; /* mangled; valid until the image's next look-up or addition */
    uint64_t start;   /* an offset in the image */
    uint64_t size;
};

/* False when no symbol covers `offset`. */
bool image_find_symbol(struct image *image, uint64_t offset, struct symbol *symbol);
/* A demangled name may be given with or without its parameters. Without, it means no clone such as .cold. */
bool symbol_is_called(const char *mangled, const char *wanted, struct buffer *scratch);
/* `name` may be mangled or demangled. */
bool image_find_symbol_named(struct image *image, const char *name, struct symbol *symbol);
/* Visits each function in the image's files that goes by that name, or is a compiler's specialised copy of
 * one, such as "name.isra.0". */
typedef void symbol_visitor(void *context, const struct symbol *symbol);
void image_each_function_named(struct image *image, const char *name, symbol_visitor *visit, void *context);

/* Look-ups reread a running program's JIT names at most every few milliseconds. After this call the next
 * look-up in each image does so for certain: use it before a last try at nameless frames. */
void image_set_expire_jit_names(struct image_set *set);

/* Adds a name that the image's files lack: from a KSYMBOL record, or stored in a perf.data. A later symbol
 * hides an earlier one, and an empty name gives only bounds, which any file overrides. Copies the name; false
 * when memory runs out. */
bool image_add_symbol(struct image *image, const struct symbol *symbol);
/* Names the kernel and its modules from a saved /proc/kallsyms. False when memory runs out. */
bool image_set_add_kallsyms(struct image_set *set, struct bytes text);

/* Appends a C++, Rust, D, OCaml or Java name in its readable form, and any other as it is. */
void demangle_append(struct buffer *out, const char *name);
/* Reads one type of a Java descriptor, such as "[Ljava/lang/String;", and appends it as source has it. */
bool java_type_append(struct buffer *out, struct cursor *descriptor);
