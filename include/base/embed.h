/* Files that are part of the executable. */
#pragma once

#include <stdint.h>

/* Defines `name` as a file's bytes, and name_size as their number. */
#define EMBED_FILE(name, path)                                                                        \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n" #name "_end: .balign 4\n" #name \
            "_size: .4byte " #name "_end - " #name "\n.popsection\n");                                \
    extern const uint8_t name[]                                                                       \
        __attribute__((visibility("hidden"))); /* NOLINT(bugprone-macro-parentheses) */               \
    extern const uint32_t name##_size __attribute__((visibility("hidden")))
