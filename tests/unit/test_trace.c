/* What goes into a trace comes out, and damage costs only what it touches. */
#include "base/parse.h"
#include "decode/trace/chunk.h"
#include "harness.h"
#include "support/random_trace.h"

struct round_trip {
    struct buffer trace;
    struct buffer expected;
    struct buffer actual;
    struct source_summary summary;
};

static void finish(struct round_trip *trip)
{
    buffer_free(&trip->trace);
    buffer_free(&trip->expected);
    buffer_free(&trip->actual);
}

static enum status read_back(struct round_trip *trip, struct bytes trace)
{
    trip->actual.size = 0;
    return random_trace_read(trace, &trip->actual, &trip->summary);
}

static size_t count_lines(struct bytes text)
{
    size_t count = 0;
    for (struct cursor cursor = cursor_over(text); cursor_left(&cursor); count++)
        cursor_until(&cursor, '\n');
    return count;
}

TEST(random_events_come_back_unchanged)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct round_trip trip = {0};
        random_trace_write(seed, 50 * seed, &trip.trace, &trip.expected);
        CHECK_EQ(read_back(&trip, buffer_bytes(&trip.trace)), STATUS_OK);
        CHECK_EQ(count_lines(buffer_bytes(&trip.actual)), 50 * seed);
        CHECK_STR(buffer_string(&trip.actual), buffer_string(&trip.expected));
        CHECK(trip.summary.finished && trip.summary.damaged_bytes == 0);
        finish(&trip);
    }
}

TEST(a_trace_cut_at_any_byte_gives_all_its_whole_chunks)
{
    struct round_trip trip = {0};
    random_trace_write(7, 17, &trip.trace, &trip.expected);
    size_t given = 0;
    unsigned increases = 0;
    for (size_t size = 0; size < trip.trace.size; size++) {
        CHECK_EQ(read_back(&trip, (struct bytes){trip.trace.data, size}),
                 size < TRACE_HEADER_SIZE ? STATUS_CORRUPT : STATUS_OK);
        CHECK(!trip.summary.finished && trip.actual.size >= given);
        CHECK(text_starts_with(buffer_string(&trip.expected), buffer_string(&trip.actual)));
        increases += trip.actual.size > given;
        given = trip.actual.size;
    }
    CHECK_EQ(increases, 6);
    CHECK_EQ(given, trip.expected.size);
    finish(&trip);
}

/* The event is there, and its stack is the true one, or the leaf end of it marked as cut by damage. */
static bool is_true_as_far_as_it_goes(struct bytes actual_line, struct bytes expected_line)
{
    struct cursor actual = cursor_over(actual_line);
    struct cursor expected = cursor_over(expected_line);
    if (!bytes_equal(cursor_until(&actual, '|'), cursor_until(&expected, '|')))
        return false;
    const struct bytes frames = cursor_until(&actual, '|');
    struct bytes true_frames = cursor_until(&expected, '|');
    uint64_t root;
    CHECK(parse_number(cursor_until(&actual, '|'), &root));
    if (root == CUT_DAMAGED_TRACE)
        true_frames.size = MIN_OF(frames.size, true_frames.size);
    return bytes_equal(frames, true_frames);
}

static void check_events_survive(const struct round_trip *trip, size_t most_lost)
{
    struct cursor expected = cursor_over(buffer_bytes(&trip->expected));
    for (struct cursor actual = cursor_over(buffer_bytes(&trip->actual)); cursor_left(&actual);) {
        const struct bytes line = cursor_until(&actual, '\n');
        while (!is_true_as_far_as_it_goes(line, cursor_until(&expected, '\n')))
            CHECK(cursor_left(&expected));
    }
    CHECK(count_lines(buffer_bytes(&trip->actual)) + most_lost >= count_lines(buffer_bytes(&trip->expected)));
}

TEST(a_damaged_byte_costs_one_chunk_and_invents_no_frame)
{
    struct round_trip trip = {0};
    random_trace_write(3, 119, &trip.trace, &trip.expected);
    for (size_t at = TRACE_HEADER_SIZE; at < trip.trace.size; at += 11) {
        trip.trace.data[at] ^= 0x10;
        CHECK_EQ(read_back(&trip, buffer_bytes(&trip.trace)), STATUS_OK);
        trip.trace.data[at] ^= 0x10;
        CHECK(trip.summary.damaged_bytes > 0 && trip.summary.damaged_bytes < trip.trace.size / 4);
        check_events_survive(&trip, 20);
    }
    finish(&trip);
}

/* Where the chunk that starts the second segment lies. */
static size_t second_segment_start(struct bytes trace)
{
    enum {
        SEGMENT_COLUMN = 2
    };
    struct chunk_scanner scanner;
    struct chunk chunk;
    CHECK_EQ(chunk_scanner_init(&scanner, trace, 0, "trace", NULL), STATUS_OK);
    do
        CHECK_EQ(chunk_next(&scanner, &chunk, NULL), STATUS_OK);
    while (chunk.type != CHUNK_ABOUT || cursor_uleb(&chunk.columns[SEGMENT_COLUMN]) != 1);
    chunk_scanner_free(&scanner);
    return chunk.offset;
}

TEST(each_segment_can_be_read_alone)
{
    struct round_trip trip = {0};
    struct buffer second = {0};
    struct buffer both = {0};
    random_trace_write(11, 599, &trip.trace, &trip.expected);
    const size_t boundary = second_segment_start(buffer_bytes(&trip.trace));
    CHECK_EQ(read_back(&trip, (struct bytes){trip.trace.data, boundary}), STATUS_OK);
    buffer_put(&both, trip.actual.data, trip.actual.size);
    trace_put_header(&second);
    buffer_put(&second, trip.trace.data + boundary, trip.trace.size - boundary);
    CHECK_EQ(read_back(&trip, buffer_bytes(&second)), STATUS_OK);
    CHECK_EQ(count_lines(buffer_bytes(&trip.actual)), 199);
    buffer_put(&both, trip.actual.data, trip.actual.size);
    CHECK_STR(buffer_string(&both), buffer_string(&trip.expected));
    buffer_free(&second);
    buffer_free(&both);
    finish(&trip);
}

TEST(unknown_chunks_are_counted_and_trailing_text_is_ignored)
{
    struct round_trip trip = {0};
    struct buffer extended = {0};
    struct chunk_packer packer = {0};
    random_trace_write(5, 30, &trip.trace, &trip.expected);
    trace_put_header(&extended);
    buffer_printf(&packer.columns[0], "from a later release");
    CHECK_EQ(chunk_pack(&packer, CHUNK_END + 9, 1, 0, &extended, NULL), STATUS_OK);
    buffer_put(&extended, trip.trace.data + TRACE_HEADER_SIZE, trip.trace.size - TRACE_HEADER_SIZE);
    buffer_printf(&extended, "eprof: wrote 1 KB to standard output\n");
    CHECK_EQ(read_back(&trip, buffer_bytes(&extended)), STATUS_OK);
    CHECK_STR(buffer_string(&trip.actual), buffer_string(&trip.expected));
    CHECK(trip.summary.finished && trip.summary.unknown_records == 1 && trip.summary.damaged_bytes == 0);
    chunk_packer_free(&packer);
    buffer_free(&extended);
    finish(&trip);
}
