/* The executable mappings of one process, or of the kernel, at one time. A zeroed one is empty. */
#pragma once

#include "base/vec.h"
#include "decode/elf/image.h"

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset; /* in the image, of `start` */
    struct image *image;
};

struct address_space {
    struct {
        struct mapping *items;
        size_t count;
    } mappings; /* sorted, and disjoint */
    /* They lie in the middle of this, since mmap hands out falling addresses as often as rising ones. */
    struct mapping *memory;
    size_t capacity;
};

/* Replaces whatever the mapping overlaps, as mmap does. These two give false when memory runs out. */
bool address_space_map(struct address_space *space, const struct mapping *mapping);
bool address_space_copy(struct address_space *to, const struct address_space *from);
void address_space_free(struct address_space *space);

/* Whether the mapping would put other code at an address that has some. */
bool address_space_would_replace(const struct address_space *space, const struct mapping *mapping);
/* NULL where nothing is mapped. Valid until the space changes. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t address);

static inline bool mapping_holds(const struct mapping *mapping, uint64_t address)
{
    return address - mapping->start < mapping->end - mapping->start;
}

static inline uint64_t mapping_offset_of(const struct mapping *mapping, uint64_t address)
{
    return address - mapping->start + mapping->offset;
}
