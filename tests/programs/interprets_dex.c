/* Stands in for ART's interpreter on x86-64: interprets_dex FILE OFFSET [NAME]. It maps the file, or a copy
 * of it in memory of that name, and spins with its unwind rules pointing at the offset. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

void interpret(const char *bytecode, long turns);

/* The escape is DW_CFA_val_expression for register 0: the marker, DW_OP_drop, and the value of rdi. */
__asm__(".text; .type interpret, %function; interpret: .cfi_startproc\n"
        ".cfi_escape 0x16, 0, 8, 0x0c, 0x44, 0x45, 0x58, 0x31, 0x13, 0x75, 0\n"
        "1: dec %rsi; jnz 1b; ret; .cfi_endproc; .size interpret, . - interpret");

int main(int argc, char **argv)
{
    int fd = open(argv[1], O_RDONLY);
    const off_t size = lseek(fd, 0, SEEK_END);
    if (argc > 3) {
        const int copy = (int)syscall(SYS_memfd_create, argv[3], 0);
        sendfile(copy, fd, &(off_t){0}, size);
        fd = copy;
    }
    const char *content = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    interpret(content + strtol(argv[2], NULL, 10), 2000000000);
    return content == MAP_FAILED;
}
