#include "base/address_directory.h" /* HOT FILE: the build compiles it for speed. */

#include <stdlib.h>

enum {
    FEWEST_ENTRIES = 256,
    ENTRIES_IN_BUCKET = 2 /* at least, on average */
};

bool address_directory_begin(struct address_directory *directory, uint64_t lowest, uint64_t highest,
                             size_t count)
{
    if (count < FEWEST_ENTRIES || count >= UINT32_MAX)
        return false;
    unsigned shift = 0;
    while ((highest - lowest) >> shift >= count / ENTRIES_IN_BUCKET)
        shift++;
    const size_t last_bucket = (highest - lowest) >> shift;
    uint32_t *ends = calloc(last_bucket + 2, sizeof *ends);
    if (ends)
        *directory = (struct address_directory){lowest, shift, last_bucket, ends};
    return ends;
}

void address_directory_finish(struct address_directory *directory)
{
    uint32_t end = 0;
    for (size_t bucket = 0; bucket <= directory->last_bucket; bucket++) {
        end = MAX_OF(end, directory->ends[bucket + 1]);
        directory->ends[bucket + 1] = end;
    }
}

void address_directory_free(struct address_directory *directory)
{
    free(directory->ends);
    *directory = (struct address_directory){0};
}
