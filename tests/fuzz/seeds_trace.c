#include "base/file.h"
#include "decode/trace/chunk.h"
#include "support/fuzz.h"
#include "support/random_trace.h"

static void write_unpacked(struct bytes trace)
{
    struct chunk_scanner scanner;
    struct chunk chunk;
    struct buffer seed = {0};
    chunk_scanner_init(&scanner, trace, 0, "seed", NULL);
    while (chunk_next(&scanner, &chunk, NULL) == STATUS_OK) {
        buffer_u8(&seed, chunk.type);
        buffer_u8(&seed, CHUNK_MAX_COLUMNS);
        for (size_t i = 0; i < CHUNK_MAX_COLUMNS; i++) {
            buffer_uleb(&seed, chunk.columns[i].size);
            buffer_put(&seed, chunk.columns[i].data, chunk.columns[i].size);
        }
    }
    fuzz_write_seed(seed.data, seed.size);
    buffer_free(&seed);
    chunk_scanner_free(&scanner);
}

/* The arguments are further traces. */
int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        struct bytes kept;
        if (file_map(argv[i], &kept, NULL) != STATUS_OK)
            return 1;
        write_unpacked(kept);
        file_unmap(kept);
    }
    for (uint64_t seed = 1; seed <= 8; seed++) {
        struct buffer trace = {0};
        struct buffer unused = {0};
        random_trace_write(seed, 3 * seed, &trace, &unused);
        fuzz_write_seed(trace.data, trace.size);
        write_unpacked(buffer_bytes(&trace));
        buffer_free(&trace);
        buffer_free(&unused);
    }
    return 0;
}
