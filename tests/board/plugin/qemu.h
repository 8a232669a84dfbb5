/* What the plugin uses of QEMU's interface (version 4) and of GLib. Debian ships no header for the first. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct array {
    void *data;
    unsigned length;
};

struct named_register {
    void *handle;
    const char *name;
    const char *feature;
};

enum {
    READS_REGISTERS = 1,
    ON_STORE = 2
};

extern int qemu_plugin_version;
int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);

void qemu_plugin_register_vcpu_init_cb(uint64_t id, void (*callback)(uint64_t, unsigned));
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*callback)(unsigned, void *), int flags,
                                          void *data);
void qemu_plugin_register_vcpu_mem_cb(void *instruction,
                                      void (*callback)(unsigned, uint32_t, uint64_t, void *), int flags,
                                      int accesses, void *data);
size_t qemu_plugin_tb_n_insns(void *block);
uint64_t qemu_plugin_tb_vaddr(void *block);
void *qemu_plugin_tb_get_insn(void *block, size_t index);
size_t qemu_plugin_insn_data(void *instruction, void *out, size_t size);
void *qemu_plugin_get_hwaddr(uint32_t access, uint64_t address);
uint64_t qemu_plugin_hwaddr_phys_addr(void *place);
struct array *qemu_plugin_get_registers(void);
int qemu_plugin_read_register(void *handle, struct array *out);
struct array *g_byte_array_new(void);
struct array *g_byte_array_set_size(struct array *array, unsigned size);
