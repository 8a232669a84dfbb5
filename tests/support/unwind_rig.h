/* A process made up for the unwinder: mappings, registers by name, a stack and a chain. Aborts on misuse. */
#pragma once

#include "decode/unwind/unwind.h"

struct rig {
    const struct arch *cpu;
    struct image_search search;
    struct image_set *images;
    struct address_space space;
    struct unwinder *unwinder;
    uint64_t registers[64]; /* by bit of the mask */
    uint64_t packed_registers[64];
    struct unwind_input input; /* the caller may set whatever is not about registers or mappings */
};

void rig_begin(struct rig *rig, uint8_t cpu);
void rig_end(struct rig *rig);
struct image *rig_map(struct rig *rig, const char *path, uint64_t start, uint64_t end, uint64_t offset);
/* Maps an ELF file's executable segments, `bias` above their own addresses. */
struct image *rig_map_program(struct rig *rig, const char *path, uint64_t bias);
void rig_set(struct rig *rig, const char *name, uint64_t value);
struct unwind_result rig_unwind(struct rig *rig);
void rig_print(const struct unwind_result *result);
