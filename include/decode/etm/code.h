/* The bytes of the traced programs. The sources, best first: what the recording or the trace folder holds, a
 * copy of /proc/kcore, and the images' files. A zeroed store is empty. */
#pragma once

#include "base/arena.h"
#include "decode/model/address_space.h"

/* On a device, this stands in for all the other sources. It gives bytes from `offset` on, or none. */
struct etm_code_source {
    struct bytes (*read)(void *context, struct image *image, uint64_t offset);
    void *context;
};

struct etm_code {
    struct etm_code_source source;
    VEC(struct address_space) stored; /* by image: from its offsets to positions in `pieces` */
    VEC(struct bytes) pieces;
    struct arena copies;
    VEC(struct bytes) files;
    struct bytes kcore;
    struct address_space kcore_segments;
};

/* These two give false when memory runs out. The second keeps only the pointer. */
bool etm_code_copy(struct etm_code *code, struct image *image, uint64_t offset, struct bytes bytes);
bool etm_code_borrow(struct etm_code *code, struct image *image, uint64_t offset, struct bytes bytes);
/* Maps a file until the store is freed. */
enum status etm_code_map_file(struct etm_code *code, const char *path, struct bytes *content,
                              struct error *error);
enum status etm_code_open_kcore(struct etm_code *code, const char *path, struct error *error);
/* From the start of a kcore: its addresses, mapped to offsets in it. Fails without a message. */
enum status etm_read_kcore_segments(struct bytes kcore, struct address_space *segments);
void etm_code_free(struct etm_code *code);

/* These two give the bytes from the place on, or none. */
struct bytes etm_code_in_kcore(const struct etm_code *code, uint64_t address);
/* From the best source that has them. `is_from_file` may be NULL. */
struct bytes etm_code_of(const struct etm_code *code, struct image *image, uint64_t offset,
                         bool *is_from_file);
