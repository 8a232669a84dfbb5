/* Functions whose probes get in the unwinder's way. With an argument, it runs below a frame that has wrong
 * rules. */
static volatile unsigned long sum;

__attribute__((noinline)) static void spin(int steps)
{
    for (int i = 0; i < steps; i++)
        sum += i;
}

static void (*const volatile spinner)(int) = spin;

/* Its first instruction is a call, which a probe replaces. */
__attribute__((noinline)) void starts_with_call(int steps)
{
    spin(steps);
    sum++;
}

/* Its exit cannot be followed, so a return probe replaces its return address. */
__attribute__((noinline)) void ends_in_jump(int steps)
{
    sum++;
    spinner(steps);
}

__attribute__((noinline, used)) static void run_both(void)
{
    for (int i = 0; i < 30; i++) {
        starts_with_call(5000000);
        ends_in_jump(5000000);
    }
}

void wrong_rules(void);
#ifdef __x86_64__
__asm__(".text\n.type wrong_rules, @function\nwrong_rules: .cfi_startproc\n"
        "lea run_both+1(%rip), %rax; push %rax; call run_both; pop %rax; ret\n"
        ".cfi_endproc\n.size wrong_rules, .-wrong_rules");
#else
void wrong_rules(void)
{
    run_both();
}
#endif

int main(int argc, char **argv)
{
    (void)argv;
    (argc > 1 ? wrong_rules : run_both)();
    return sum == 0;
}
