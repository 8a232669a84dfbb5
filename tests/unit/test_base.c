/* The helpers that every module leans on. */
#include "base/escape.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/map.h"
#include "base/parse.h"
#include "decode/model/address_space.h"
#include "harness.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static struct cursor over(const char *text, size_t size)
{
    return cursor_over((struct bytes){(const uint8_t *)text, size});
}

TEST(a_cursor_stays_failed_after_an_overrun)
{
    struct cursor cursor = over("\x01\x02\x03", 3);
    CHECK_EQ(cursor_u16(&cursor), 0x0201);
    CHECK_EQ(cursor_u16(&cursor), 0);
    cursor_seek(&cursor, 0);
    CHECK(cursor.failed && cursor_u8(&cursor) == 0);
    cursor = over("abcd", 4);
    CHECK(cursor_array(&cursor, BIT(62), 4).size == 0 && cursor.failed);
    cursor = over("abcd", 4);
    CHECK_STR(cursor_string(&cursor), "");
    CHECK(cursor.failed);
}

TEST(leb128_keeps_its_sign_and_has_an_end)
{
    struct cursor cursor = over("\xe5\x8e\x26\xc0\xbb\x78\x7f", 7);
    CHECK_EQ(cursor_uleb(&cursor), 624485);
    CHECK_EQ(cursor_sleb(&cursor), -123456);
    CHECK_EQ(cursor_sleb(&cursor), -1);
    cursor = over("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01", 11);
    CHECK(cursor_uleb(&cursor) == 0 && cursor.failed);
}

TEST(a_map_agrees_with_an_array_through_removals)
{
    enum {
        KEYS = 300
    };
    uint32_t model[KEYS] = {0};
    struct map map = {0};
    for (uint32_t step = 1; step < 20000; step++) {
        const uint64_t key = hash_mix(step) % KEYS;
        model[key] = step % 3 ? step : 0;
        if (model[key])
            CHECK(map_set(&map, key, step));
        else
            map_remove(&map, key);
        const uint64_t other = hash_mix(~step) % KEYS;
        CHECK_EQ(map_get(&map, other), model[other]);
    }
    map_free(&map);
}

TEST(a_mapping_replaces_exactly_what_it_overlaps)
{
    enum {
        SIZE = 64
    };
    uint64_t model[SIZE] = {0};
    struct address_space space = {0};
    for (uint64_t step = 1; step < 500; step++) {
        const uint64_t start = hash_mix(step) % SIZE;
        const uint64_t end = MIN_OF(start + hash_mix(~step) % 20, SIZE);
        CHECK(address_space_map(&space, &(struct mapping){start, end, 1000 * step, NULL}));
        for (uint64_t address = 0; address < SIZE; address++) {
            if (address >= start && address < end)
                model[address] = 1000 * step + address - start;
            const struct mapping *found = address_space_find(&space, address);
            CHECK_EQ(found ? mapping_offset_of(found, address) : 0, model[address]);
        }
    }
    address_space_free(&space);
}

static void check_escape(const char *text, enum escape_style style, const char *expected)
{
    struct buffer out = {0};
    escape_append(&out, text, style);
    CHECK_STR(buffer_string(&out), expected);
    buffer_free(&out);
}

TEST(hostile_text_stays_text)
{
    const char *hostile = "\xc3\xa9;\"<\n\x1b\xc2\x9b\xff";
    check_escape(hostile, ESCAPE_TERMINAL, "\xc3\xa9;\"<\\x0a\\x1b\\xc2\\x9b\\xff");
    check_escape(hostile, ESCAPE_FOLDED, "\xc3\xa9:\"<\\x0a\\x1b\\xc2\\x9b\\xff");
    check_escape(hostile, ESCAPE_CSV, "\"\xc3\xa9;\"\"<\\x0a\\x1b\\xc2\\x9b\\xff\"");
    check_escape(hostile, ESCAPE_XML, "\xc3\xa9;&#34;&#60;\\x0a\\x1b\\xc2\\x9b\\xff");
    check_escape(hostile, ESCAPE_JSON, "\"\xc3\xa9;\\\"\\u003c\\u000a\\u001b\\u009b\\ufffd\"");
    check_escape("\xed\xa0\x80\xe2\x82", ESCAPE_TERMINAL, "\\xed\\xa0\\x80\\xe2\\x82");
}

static uint64_t parsed(bool (*parse)(struct bytes, uint64_t *), const char *text)
{
    uint64_t value;
    return parse(bytes_of_string(text), &value) ? value : 404;
}

TEST(quantities_parse_as_people_type_them)
{
    CHECK_EQ(parsed(parse_number, " 0x1F "), 31);
    CHECK_EQ(parsed(parse_number, "010"), 10);
    CHECK_EQ(parsed(parse_number, "18446744073709551616"), 404);
    CHECK_EQ(parsed(parse_number, "1,000"), 404);
    CHECK_EQ(parsed(parse_hex, "g"), 404);
    CHECK_EQ(parsed(parse_duration, ".3"), 300 * NS_PER_MS);
    CHECK_EQ(parsed(parse_duration, "1.5 ms"), 1500000);
    CHECK_EQ(parsed(parse_duration, "2m"), 120 * NS_PER_SECOND);
    CHECK_EQ(parsed(parse_duration, "0,5"), 404);
    CHECK_EQ(parsed(parse_size, "1.5kb"), 1536);
    CHECK_EQ(parsed(parse_size, "99999999999G"), 404);
}

TEST(a_file_truncated_under_its_mapping_reads_as_zeros)
{
    const int fd = open("file", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    CHECK_EQ(pwrite(fd, "x", 1, MIB), 1);
    struct bytes content;
    CHECK_EQ(file_map("file", &content, NULL), STATUS_OK);
    CHECK_EQ(ftruncate(fd, 0), 0);
    CHECK_EQ(content.data[MIB], 0);
    file_unmap(content);
}

TEST(pipes_and_devices_are_not_opened)
{
    int fd;
    CHECK_EQ(mkfifo("pipe", 0600), 0);
    CHECK_EQ(file_open("pipe", &fd, NULL), STATUS_NOT_FOUND);
    CHECK_EQ(file_open("/dev/zero", &fd, NULL), STATUS_NOT_FOUND);
}
