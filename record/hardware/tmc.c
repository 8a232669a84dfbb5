#include "record/hardware/tmc.h"

#include "base/file.h"
#include "base/parse.h"
#include "record/events/sysfs.h"
#include "record/hardware/coresight.h"

#include <stdio.h>
#include <unistd.h>

enum tmc_register {
    TMC_STS,
    TMC_MODE,
    TMC_RSZ,
    TMC_RWP,
    TMC_DBA, /* only an ETR has it; the others count from 0 */
    TMC_REGISTER_COUNT
};

enum {
    STS_FULL = 1,
    STS_READY = 4,
    MODE_CIRCULAR = 0
};

struct tmc {
    int fds[TMC_REGISTER_COUNT];
};

static void close_tmc(const struct tmc *tmc)
{
    for (size_t i = 0; i < TMC_REGISTER_COUNT; i++)
        if (tmc->fds[i] >= 0)
            close(tmc->fds[i]);
}

void tmc_set_open(struct tmc_set *sinks)
{
    static const char *const names[TMC_REGISTER_COUNT] = {"sts", "mode", "rsz", "rwp", "dba"};
    struct arena memory = {0};
    struct name_list devices = {0};
    sysfs_list(&devices, &memory, PMU_FOLDER "/" CORESIGHT_PMU "/sinks");
    VEC_EACH (device, &devices) {
        struct tmc tmc;
        for (size_t i = 0; i < TMC_REGISTER_COUNT; i++) {
            char path[256];
            snprintf(path, sizeof path, "/sys/bus/coresight/devices/%.100s/mgmt/%s", *device, names[i]);
            if (file_open(path, &tmc.fds[i], NULL) != STATUS_OK)
                tmc.fds[i] = -1;
        }
        if (tmc.fds[TMC_MODE] < 0 || tmc.fds[TMC_RWP] < 0 || !VEC_PUSH(sinks, tmc))
            close_tmc(&tmc);
    }
    arena_free(&memory);
}

void tmc_set_close(struct tmc_set *sinks)
{
    VEC_EACH (tmc, sinks)
        close_tmc(tmc);
    VEC_FREE(sinks);
}

static uint64_t read_register(const struct tmc *tmc, enum tmc_register name)
{
    uint8_t text[32];
    const ssize_t size = pread(tmc->fds[name], text, sizeof text, 0);
    uint64_t value;
    return size > 0 && parse_number(text_trim((struct bytes){text, size}), &value) ? value : 0;
}

static int level_of(const struct tmc *tmc, uint64_t limit)
{
    const uint64_t status = read_register(tmc, TMC_STS);
    /* An ETF on the way to an ETR is only a FIFO. */
    if (status & STS_READY || read_register(tmc, TMC_MODE) != MODE_CIRCULAR)
        return 0;
    if (status & STS_FULL)
        return 100;
    const uint64_t size = sizeof(uint32_t) * read_register(tmc, TMC_RSZ);
    const uint64_t used = read_register(tmc, TMC_RWP) - read_register(tmc, TMC_DBA);
    if (used > size || !size)
        return TMC_LEVEL_UNKNOWN;
    const uint64_t capacity = MIN_OF(size, limit);
    return (int)((100 * MIN_OF(used, capacity) + capacity - 1) / capacity);
}

int tmc_set_level(const struct tmc_set *sinks, uint64_t limit)
{
    int fullest = sinks->count ? 0 : TMC_LEVEL_UNKNOWN;
    VEC_EACH (tmc, sinks) {
        const int level = level_of(tmc, limit);
        if (level == TMC_LEVEL_UNKNOWN)
            return level;
        fullest = MAX_OF(fullest, level);
    }
    return fullest;
}
