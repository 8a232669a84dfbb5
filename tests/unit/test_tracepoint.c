#include "decode/kernel/tracepoint.h"
#include "harness.h"

#define FIELD(declaration, offset, size, is_signed) \
    "\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #is_signed ";\n"
#define CHECK_FIELDS(format, raw, expected) check_fields(format, raw, sizeof(raw) - 1, expected)

static void check_fields(const char *format, const char *raw, size_t size, const char *expected)
{
    struct buffer text = {0};
    tracepoint_append_fields(&text, format, (struct bytes){(const uint8_t *)raw, size});
    CHECK_STR(buffer_string(&text), expected);
    buffer_free(&text);
}

TEST(numbers)
{
    CHECK_FIELDS("name: x\nID: 5\nformat:\n" FIELD("unsigned short common_type", 0, 2,
                                                   0) "\n" FIELD("short a", 0, 2, 1) FIELD("u16 b", 0, 2, 0)
                     FIELD("bool c", 2, 1, 0) "\nprint fmt: \"field:int z; offset:0; size:1;\"\n",
                 "\xfe\xff\x01", "a=-2 b=65534 c=1");
}

TEST(addresses)
{
    CHECK_FIELDS(FIELD("const void * p", 0, 4, 0) FIELD("unsigned long ip", 0, 8, 0)
                     FIELD("unsigned long count", 8, 8, 0),
                 "\x10\0\0\0\0\x80\xff\xff\x2a\0\0\0\0\0\0\0", "p=0x10 ip=0xffff800000000010 count=42");
}

TEST(arrays_and_text)
{
    CHECK_FIELDS(FIELD("char comm[TASK_COMM_LEN]", 0, 4, 1) FIELD("char full[2]", 0, 2, 0)
                     FIELD("__u8 ip[2]", 4, 2, 0) FIELD("long args[2]", 4, 4, 1)
                         FIELD("struct pair odd", 4, 3, 0) FIELD("char buf[]", 8, 0, 1),
                 "sh\0x\x01\0\xff\xffrest", "comm=sh full=sh ip={1,0} args={1,-1} odd={1,0,255} buf=rest");
}

TEST(dynamic_fields)
{
    CHECK_FIELDS(FIELD("__data_loc char[] path", 0, 4, 1) FIELD("__rel_loc char[] near", 4, 4, 1)
                     FIELD("__data_loc u16[] ids", 8, 4, 0),
                 "\x0c\0\x03\0\x07\0\x02\0\x11\0\x04\0/a\0b\0\x01\0\x02\0", "path=/a near=b ids={1,2}");
}

TEST(fields_outside_the_record)
{
    CHECK_FIELDS(FIELD("int late", 2, 4, 1) FIELD("__data_loc char[] far", 0, 4, 1) "\tfield:int broken;\n",
                 "\x40\0\x03\0", "late=? far=?");
}

#define SWITCH_FORMAT                                                                                      \
    FIELD("int pid", 0, 1, 1)                                                                              \
    FIELD("long prev_state", 1, 2, 1)                                                                      \
    "\nprint fmt: \"pid=%d prev_state=%s%s ==> 100%%\", REC->pid, (REC->prev_state & 0xff) ? "             \
    "__print_flags(REC->prev_state & 0xff, \"|\", { 0x00000001, \"S\" }, { 0x00000002, \"D\" }) : \"R\", " \
    "REC->prev_state & (((0x00000000 | 0x0000003f | 0x00000040) + 1) << 1) ? \"+\" : \"\"\n"

TEST(flags_have_their_names)
{
    CHECK_FIELDS(SWITCH_FORMAT, "\x07\x00\x01", "pid=7 prev_state=R+");
    CHECK_FIELDS(SWITCH_FORMAT, "\x07\x00\x00", "pid=7 prev_state=R");
    CHECK_FIELDS(SWITCH_FORMAT, "\x07\x13\x00", "pid=7 prev_state=S|D|0x10");
}

#define NUMBER_FORMAT(print_format) FIELD("unsigned int vec", 0, 1, 0) "print fmt: " print_format "\n"

TEST(symbols_have_their_names)
{
    CHECK_FIELDS(NUMBER_FORMAT("\"vec=%u [action=%s]\", REC->vec, __print_symbolic(REC->vec, { 0, \"HI\" }, "
                               "{ ((gfp_t)01u), \"TIMER\" }, { -1, ((void *)0) })"),
                 "\x01", "vec=1 action=TIMER");
    CHECK_FIELDS(NUMBER_FORMAT("\"cause %s\", __print_symbolic(REC->vec, { 1 + 2 * 3, \"A, B\" })"), "\x07",
                 "vec=A, B");
    CHECK_FIELDS(NUMBER_FORMAT("\"vec=%s\", __print_symbolic(REC->vec, { 0, \"HI\" })"), "\x09", "vec=0x9");
}

TEST(what_cannot_be_evaluated_stays_a_number)
{
    CHECK_FIELDS(NUMBER_FORMAT("\"vec=%s\", __print_symbolic(REC->vec, { HI_IRQ, \"HI\" })"), "\x00",
                 "vec=0");
    CHECK_FIELDS(NUMBER_FORMAT("\"vec=%s\", REC->other ? \"a\" : \"b\""), "\x01", "vec=1");
    CHECK_FIELDS(NUMBER_FORMAT("\"vec=%s\", __print_flags(REC->vec, \"|\", { 1, \"a"), "\x01", "vec=1");
}
