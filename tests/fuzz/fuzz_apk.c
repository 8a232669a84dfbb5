#include "decode/elf/zip.h"
#include "support/fuzz.h"

#include <assert.h>

static void check_inside(struct bytes archive, const struct zip_member *member)
{
    assert(member->offset <= archive.size && member->content.size <= archive.size - member->offset);
    assert(!member->content.size || member->content.data == archive.data + member->offset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct bytes archive = {data, size};
    struct zip_member member;
    if (zip_find_named(archive, "lib/a.so", &member))
        check_inside(archive, &member);
    for (size_t offset = 0; offset < size; offset += 1 + size / 16)
        if (zip_find_at(archive, offset, &member)) {
            check_inside(archive, &member);
            assert(offset - member.offset < member.content.size);
        }
    return 0;
}
