#include "decode/kernel/symbol_lookup.h"

#include "base/macros.h"

#include <linux/bpf.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    HELPER_SNPRINTF = 165,
    SMALLEST_PACKET = 14, /* a test run insists on one */
};

/* The value of the map through which we and the program talk. */
struct exchange {
    uint64_t address;
    char text[KERNEL_DESCRIPTION_SIZE];
};

static struct {
    bool was_tried;
    struct exchange *exchange;
    int program;
} loaded = {.program = -1};

/* The kernel wants every byte that a command does not use to be zero, which no initialiser promises. */
static union bpf_attr *cleared(union bpf_attr *attr)
{
    return memset(attr, 0, sizeof *attr);
}

static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
    return syscall(SYS_bpf, command, attr, sizeof *attr);
}

static int create_map(uint32_t value_size, uint32_t flags)
{
    union bpf_attr attr;
    cleared(&attr)->map_type = BPF_MAP_TYPE_ARRAY;
    attr.key_size = sizeof(uint32_t);
    attr.value_size = value_size;
    attr.max_entries = 1;
    attr.map_flags = flags;
    return bpf(BPF_MAP_CREATE, &attr);
}

static bool fill_map(int map, const void *value)
{
    static const uint32_t only_key = 0;
    union bpf_attr attr;
    cleared(&attr)->map_fd = map;
    attr.key = (uintptr_t)&only_key;
    attr.value = (uintptr_t)value;
    return bpf(BPF_MAP_UPDATE_ELEM, &attr) == 0;
}

#define POINT_INTO_MAP(reg, map, offset)                                                        \
    {.code = BPF_LD | BPF_DW, .dst_reg = (reg), .src_reg = BPF_PSEUDO_MAP_VALUE, .imm = (map)}, \
    {                                                                                           \
        .imm = (offset)                                                                         \
    }
#define SET(reg, value)                                               \
    {                                                                 \
        .code = BPF_ALU64 | BPF_MOV, .dst_reg = (reg), .imm = (value) \
    }

static int load_program(int format, int exchange)
{
    /* bpf_snprintf(exchange.text, sizeof exchange.text, format, &exchange.address, 8); return 0; */
    const struct bpf_insn code[] = {
        POINT_INTO_MAP(BPF_REG_1, exchange, offsetof(struct exchange, text)),
        SET(BPF_REG_2, KERNEL_DESCRIPTION_SIZE),
        POINT_INTO_MAP(BPF_REG_3, format, 0),
        POINT_INTO_MAP(BPF_REG_4, exchange, offsetof(struct exchange, address)),
        SET(BPF_REG_5, sizeof(uint64_t)),
        {.code = BPF_JMP | BPF_CALL, .imm = HELPER_SNPRINTF},
        SET(BPF_REG_0, 0),
        {.code = BPF_JMP | BPF_EXIT},
    };
    union bpf_attr attr;
    cleared(&attr)->prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    attr.insn_cnt = COUNT_OF(code);
    attr.insns = (uintptr_t)code;
    attr.license = (uintptr_t) "Dual MIT/GPL"; /* the helper is for GPL-compatible programs only */
    memcpy(attr.prog_name, "eprof_names", sizeof "eprof_names");
    return bpf(BPF_PROG_LOAD, &attr);
}

static void load(void)
{
    /* The verifier takes a format only from a map that nobody can change any more. */
    char text[8] = "%pS";
    const int format = create_map(sizeof text, BPF_F_RDONLY_PROG);
    if (format < 0)
        return;
    union bpf_attr attr;
    cleared(&attr)->map_fd = format;
    const bool is_frozen = fill_map(format, text) && bpf(BPF_MAP_FREEZE, &attr) == 0;
    const int exchange = is_frozen ? create_map(sizeof(struct exchange), BPF_F_MMAPABLE) : -1;
    loaded.exchange = mmap(NULL, sizeof(struct exchange), PROT_READ | PROT_WRITE, MAP_SHARED, exchange, 0);
    if (loaded.exchange != MAP_FAILED)
        loaded.program = load_program(format, exchange);
    close(exchange);
    close(format);
}

static bool run_program(void)
{
    static const uint8_t packet[SMALLEST_PACKET];
    union bpf_attr attr;
    cleared(&attr)->test.prog_fd = loaded.program;
    attr.test.data_in = (uintptr_t)packet;
    attr.test.data_size_in = sizeof packet;
    return bpf(BPF_PROG_TEST_RUN, &attr) == 0;
}

bool kernel_lookup(uint64_t address, char text[KERNEL_DESCRIPTION_SIZE])
{
    if (!loaded.was_tried)
        load();
    loaded.was_tried = true;
    if (loaded.program < 0)
        return false;
    *loaded.exchange = (struct exchange){.address = address};
    if (!run_program())
        return false;
    memcpy(text, loaded.exchange->text, KERNEL_DESCRIPTION_SIZE);
    return *text != '\0';
}
