/* An address space against a plain array with one entry for each address. */
#include "base/map.h"
#include "decode/model/address_space.h"
#include "harness.h"

enum {
    ADDRESSES = 600,
    ROUNDS = 3000
};

TEST(every_address_keeps_the_offset_of_its_latest_mapping)
{
    struct address_space space = {0};
    uint64_t offsets[ADDRESSES] = {0};
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        const uint64_t random = hash_mix(round);
        const uint64_t size = 1 + random % (round % 50 ? 3 : 100);
        const uint64_t start = round < 200 ? 400 - 2 * round : (random >> 32) % (ADDRESSES - size);
        CHECK(address_space_map(&space, &(struct mapping){start, start + size, round * ADDRESSES, NULL}));
        for (uint64_t i = 0; i < size; i++)
            offsets[start + i] = round * ADDRESSES + i;
        struct address_space copy = {0};
        CHECK(address_space_copy(&copy, &space));
        for (uint64_t address = 0; address < ADDRESSES; address++) {
            const struct mapping *found = address_space_find(&copy, address);
            CHECK_EQ(found ? mapping_offset_of(found, address) : 0, offsets[address]);
        }
        address_space_free(&copy);
    }
    address_space_free(&space);
}
