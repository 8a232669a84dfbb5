/* The two codings inside a chunk of tables that must hold for any input: names, and lists of recent numbers.
 */
#include "decode/trace/names.h"
#include "decode/trace/recent_lists.h"
#include "harness.h"

#define TEN "abcdefghij"
#define HUNDRED TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN

TEST(any_name_comes_back_unchanged)
{
    static const char *const names[] = {"_ZN4tree6insertEP4treeS1_",
                                        "",
                                        "main",
                                        "_Z",
                                        "_Z4stepv [or _Z4nextv]",
                                        "_Z9cut",
                                        "_Z04treev",
                                        "_Z004tree",
                                        "_Z4\1\2\3\1v",
                                        "_Z4tree\2\1",
                                        "\3",
                                        "_Z100" HUNDRED "100" HUNDRED,
                                        "_Z99999999999999999999999x",
                                        "_Z31233123",
                                        "_ZN4treeC2Ev",
                                        "_Z4tr\xc3\xa9"};
    struct buffer columns[2] = {{0}};
    struct name_encoder encoder = {.shapes = &columns[0], .words = &columns[1]};
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++)
        name_encode(&encoder, names[i % COUNT_OF(names)]);
    struct cursor shapes = cursor_over(buffer_bytes(&columns[0]));
    struct cursor words = cursor_over(buffer_bytes(&columns[1]));
    struct name_decoder decoder = {.shapes = &shapes, .words = &words};
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
        name_decode(&decoder);
        CHECK_STR(buffer_string(&decoder.text), names[i % COUNT_OF(names)]);
    }
    CHECK(!shapes.failed && !words.failed && !cursor_left(&shapes) && !cursor_left(&words));
    CHECK(bytes_equal(decoder.known.items[1], bytes_of_string("insert")));
    name_decoder_free(&decoder);
    string_table_free(&encoder.known);
    buffer_free(&columns[0]);
    buffer_free(&columns[1]);
}

TEST(a_word_that_is_unknown_or_too_long_cannot_be_repeated)
{
    static const uint8_t shapes_of[][4] = {{1, 2, 0, 0}, {1, 2, 1, 0}};
    for (size_t i = 0; i < COUNT_OF(shapes_of); i++) {
        struct cursor shapes = cursor_over((struct bytes){shapes_of[i], sizeof *shapes_of});
        struct cursor words = cursor_over((struct bytes){(const uint8_t *)HUNDRED, sizeof HUNDRED});
        struct name_decoder decoder = {.shapes = &shapes, .words = &words};
        name_decode(&decoder);
        CHECK(shapes.failed);
        name_decoder_free(&decoder);
    }
}

TEST(a_list_moves_what_is_used_to_its_front_and_forgets_what_is_far_back)
{
    struct recent_lists lists = {0};
    const uint32_t list = recent_list_of(&lists, 5);
    uint32_t value;
    for (value = 0; value <= RECENT_MAX_PLACE; value++)
        recent_push(&lists, list, value);
    CHECK_EQ(recent_length(&lists, recent_list_of(&lists, 6)), 0);
    CHECK_EQ(recent_find(&lists, list, 0), 0);
    CHECK(!recent_take(&lists, list, RECENT_MAX_PLACE + 1, &value));
    CHECK_EQ(recent_find(&lists, list, 1), RECENT_MAX_PLACE);
    CHECK_EQ(recent_find(&lists, list, 1), 1);
    CHECK(recent_take(&lists, list, 2, &value));
    CHECK_EQ(value, RECENT_MAX_PLACE);
    CHECK_EQ(recent_find(&lists, list, 1), 2);
    recent_lists_free(&lists);
}
