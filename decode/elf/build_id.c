#include "base/macros.h"
#include "decode/elf/elf_file.h"

enum {
    PERF_BUILD_ID_SIZE = 20
};

struct build_id build_id_of(struct bytes bytes)
{
    struct build_id id = {.size = MIN_OF(bytes.size, sizeof id.bytes)};
    if (id.size)
        memcpy(id.bytes, bytes.data, id.size);
    return id;
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    const struct build_id *shorter = a->size < b->size ? a : b;
    const struct build_id *longer = a->size < b->size ? b : a;
    if (memcmp(a->bytes, b->bytes, shorter->size) != 0 || !a->size != !b->size)
        return false;
    for (size_t i = shorter->size; i < longer->size && shorter->size != PERF_BUILD_ID_SIZE; i++)
        if (longer->bytes[i])
            return false;
    return true;
}

const char *build_id_format(const struct build_id *id, char text[BUILD_ID_TEXT_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    char *next = text;
    for (size_t i = 0; i < MIN_OF(id->size, sizeof id->bytes); i++) {
        *next++ = digits[id->bytes[i] >> 4];
        *next++ = digits[id->bytes[i] & 15];
    }
    *next = '\0';
    return text;
}
