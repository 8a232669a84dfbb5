/* The loans of stack copies in their ring. The test plays the kernel, over a ring in a file. */
#include "harness.h"
#include "record/sampler/drain.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    RING_SIZE = 64 << 10,
    STACK_WORDS = 512,
    EVENT_ID = 7,
    ATTEMPTS = 1000
};

struct stack_sample {
    uint32_t type;
    uint16_t misc;
    uint16_t size;
    uint64_t id;
    uint64_t time;
    uint64_t slot_size;
    uint64_t stack[STACK_WORDS];
    uint64_t valid_size;
};

static const struct perf_attr attr = {.sample_type = SAMPLE_IDENTIFIER | SAMPLE_TIME | SAMPLE_STACK_USER,
                                      .flags = ATTR_SAMPLE_ID_ALL};

struct rig {
    struct drain *drain;
    struct perf_control_page *control;
    uint8_t *data;
    uint64_t written; /* samples; each has its number as its time, and in every word of its stack */
    uint64_t read;
};

static void rig_start(struct rig *rig, bool may_rest)
{
    const int file = open("ring", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    const long page_size = sysconf(_SC_PAGESIZE);
    struct ring ring;
    CHECK(file >= 0 && ftruncate(file, page_size + RING_SIZE) == 0 && ring_map(&ring, file, RING_SIZE));
    ring.fd = eventfd(0, EFD_CLOEXEC); /* A file would always be ready. */
    *rig = (struct rig){drain_create(&attr, 0), ring.control, (uint8_t *)ring.control + page_size, 0, 0};
    CHECK(rig->drain && drain_add_ring(rig->drain, &ring) && drain_add_event(rig->drain, EVENT_ID, &attr));
    drain_allow_loans(rig->drain);
    if (may_rest)
        drain_allow_rest(rig->drain);
    CHECK_EQ(drain_start(rig->drain, NULL), STATUS_OK);
}

static void write_sample(struct rig *rig)
{
    struct stack_sample sample = {RECORD_SAMPLE,  MODE_USER,           sizeof sample, EVENT_ID,
                                  ++rig->written, sizeof sample.stack, {0},           sizeof sample.stack};
    for (size_t i = 0; i < STACK_WORDS; i++)
        sample.stack[i] = rig->written;
    const uint64_t head = rig->control->data_head;
    while (head + sizeof sample - rig->control->data_tail > RING_SIZE)
        usleep(1000);
    for (size_t i = 0; i < sizeof sample; i++)
        rig->data[(head + i) % RING_SIZE] = ((const uint8_t *)&sample)[i];
    rig->control->data_head = head + sizeof sample;
}

static void check_stack(struct bytes stack, uint64_t number)
{
    CHECK_EQ(stack.size, STACK_WORDS * sizeof number);
    for (struct cursor words = cursor_over(stack); cursor_left(&words);)
        CHECK_EQ(cursor_u64(&words), number);
}

/* Checks that the samples come once and in order, each with its own stack unless that is lent. */
static void check_samples(struct rig *rig, struct drained drained)
{
    struct perf_record record;
    size_t borrowed = 0;
    for (struct cursor cursor = cursor_over(drained.records); cursor_left(&cursor);) {
        struct perf_sample sample;
        CHECK(perf_next_record(&cursor, &record) && perf_parse_sample(&attr, &record, &sample));
        CHECK_EQ(sample.origin.time, ++rig->read);
        if (borrowed < drained.lent_count && drained.lent[borrowed].record_end == cursor.at)
            borrowed++;
        else
            check_stack(sample.stack, rig->read);
    }
    CHECK_EQ(borrowed, drained.lent_count);
}

/* Borrows the stacks of the last `count` samples. The drain's thread may come first, and copy some. */
static const struct lent_stack *borrow_samples(struct rig *rig, size_t count)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        for (size_t i = 0; i < count; i++)
            write_sample(rig);
        for (struct drained drained; (drained = drain_take(rig->drain)).records.size;) {
            check_samples(rig, drained);
            if (drained.lent_count == count)
                return drained.lent;
        }
    }
    return NULL;
}

static bool settle(const struct lent_stack *lent, bool needs_copy, struct bytes *copy)
{
    return lent->loan.settle(lent->loan.context, 0, needs_copy, copy);
}

static void take_all(struct rig *rig)
{
    for (struct drained drained; (drained = drain_take(rig->drain)).records.size;)
        check_samples(rig, drained);
}

static void rig_stop(struct rig *rig)
{
    drain_stop(rig->drain);
    take_all(rig);
    CHECK_EQ(rig->read, rig->written);
    CHECK_EQ(drain_dropped(rig->drain), 0);
    drain_destroy(rig->drain);
}

TEST(a_borrower_that_stalls_loses_no_sample_and_gets_a_copy_of_what_was_overwritten)
{
    struct rig rig;
    rig_start(&rig, false);
    /* They fill the ring, so that nothing new in it tells of the stall. */
    const size_t count = RING_SIZE / sizeof(struct stack_sample);
    const struct lent_stack *lent = borrow_samples(&rig, count);
    CHECK(lent);
    const uint64_t first = rig.read + 1 - count;
    for (size_t size = 0; size < 3 * (size_t)RING_SIZE; size += sizeof(struct stack_sample))
        write_sample(&rig);
    struct cursor in_ring = cursor_over(lent[1].loan.stack);
    CHECK(cursor_u64(&in_ring) != first + 1);
    struct bytes copy;
    CHECK(settle(lent, false, &copy));
    check_stack(copy, first);
    for (size_t i = 1; i < count; i++) {
        check_stack(lent[i].loan.stack, first + i);
        CHECK(!settle(&lent[i], true, &copy));
    }
    rig_stop(&rig);
}

TEST(a_prompt_borrower_gets_a_copy_only_if_it_asks)
{
    struct rig rig;
    rig_start(&rig, false);
    struct bytes copy;
    const struct lent_stack *lent = borrow_samples(&rig, 1);
    CHECK(lent && settle(lent, true, &copy));
    check_stack(copy, rig.read);
    int attempts = 0;
    do {
        take_all(&rig);
        lent = borrow_samples(&rig, 1);
    } while (lent && settle(lent, false, &copy) && ++attempts < ATTEMPTS);
    CHECK(lent && attempts < ATTEMPTS);
    check_stack(lent->loan.stack, rig.read);
    take_all(&rig);
    CHECK_EQ(rig.control->data_tail, rig.control->data_head);
    rig_stop(&rig);
}

/* Plays a main thread that keeps up, until it is told to wait for the rings itself. */
static bool let_drain_rest(struct rig *rig)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t deadline;
        struct pollfd ready = {.fd = drain_await(rig->drain, &deadline), .events = POLLIN};
        CHECK_EQ(deadline != 0, ready.fd != drain_fd(rig->drain));
        if (deadline)
            return true;
        poll(&ready, 1, DRAIN_POLL_MS);
        write_sample(rig);
        take_all(rig);
    }
    return false;
}

TEST(a_resting_drain_takes_over_from_a_main_thread_that_never_wakes_or_stalls_at_work)
{
    struct rig rig;
    rig_start(&rig, true);
    for (int has_woken = 0; has_woken < 2; has_woken++) {
        CHECK(let_drain_rest(&rig));
        if (has_woken)
            take_all(&rig);
        for (size_t size = 0; size < 3 * (size_t)RING_SIZE; size += sizeof(struct stack_sample))
            write_sample(&rig);
        uint64_t deadline;
        CHECK_EQ(drain_await(rig.drain, &deadline), drain_fd(rig.drain));
    }
    rig_stop(&rig);
}

/* Sampling its own system calls, a recorder never finds the rings empty. */
TEST(a_resting_drain_lets_the_main_thread_sleep_although_it_always_finds_records)
{
    struct rig rig;
    rig_start(&rig, true);
    bool would_sleep = false;
    for (int attempt = 0; attempt < 20 && !would_sleep; attempt++) {
        CHECK(let_drain_rest(&rig));
        write_sample(&rig);
        take_all(&rig);
        uint64_t deadline;
        struct pollfd ready = {.fd = drain_await(rig.drain, &deadline), .events = POLLIN};
        would_sleep = deadline && poll(&ready, 1, 0) == 0;
    }
    CHECK(would_sleep);
    rig_stop(&rig);
}

TEST(a_main_thread_is_hastened_only_while_the_drain_rests)
{
    const int usual = getpriority(PRIO_PROCESS, 0);
    if (usual == PRIO_MIN || setpriority(PRIO_PROCESS, 0, PRIO_MIN) || setpriority(PRIO_PROCESS, 0, usual))
        SKIP("this user cannot raise a thread's priority");
    struct rig rig;
    rig_start(&rig, true);
    CHECK(let_drain_rest(&rig));
    CHECK_EQ(getpriority(PRIO_PROCESS, 0), PRIO_MIN);
    take_all(&rig);
    /* These fit only once the drain has taken over from a main thread that stays at work. */
    for (size_t size = 0; size < 2 * (size_t)RING_SIZE; size += sizeof(struct stack_sample))
        write_sample(&rig);
    CHECK_EQ(getpriority(PRIO_PROCESS, 0), usual);
    CHECK(let_drain_rest(&rig));
    rig_stop(&rig);
    CHECK_EQ(getpriority(PRIO_PROCESS, 0), usual);
}

TEST(a_renice_outlasts_the_rest)
{
    struct rig rig;
    rig_start(&rig, true);
    CHECK(let_drain_rest(&rig) && setpriority(PRIO_PROCESS, 0, PRIO_MAX - 1) == 0);
    rig_stop(&rig);
    CHECK_EQ(getpriority(PRIO_PROCESS, 0), PRIO_MAX - 1);
}
