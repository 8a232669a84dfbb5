# How to compile and link against the musl in SYSROOT with the gcc for TRIPLE.

CC := $(TRIPLE)-gcc
AR := $(TRIPLE)-gcc-ar
GCC_FILES := $(dir $(shell $(CC) -print-libgcc-file-name))

# Code that runs for every sample or trace packet is compiled for speed, and the rest for size. Such a file
# says so itself, in a comment with these words, so that it keeps its speed wherever it moves.
speed_of = $(if $(or $(filter tests/%,$1),$(findstring HOT FILE,$(file <$1))),$(FOR_SPEED))
# x86-64's string instructions take longer to start than a structure takes to clear or copy without them.
SHORT_BLOCKS := strategy=vector_loop:512:noalign,libcall:-1:noalign
# It inlines as -O3 does, but without that level's unrolling, which costs more size than it gains.
FOR_SPEED := -O2 --param=max-inline-insns-auto=30 --param=max-inline-insns-single=200 --param=early-inlining-insns=14
BLOCK_MOVES := $(if $(filter x86_64,$(VARIANT)),-mmemset-$(SHORT_BLOCKS) -mmemcpy-$(SHORT_BLOCKS))

# Optimising at link time saves 3% of the size, and inlines across the hot files.
# Unwind tables would be a tenth of the executable. eprof.debug has the same rules in .debug_frame.
CODEGEN := -Os -g -flto -fno-pie -ffunction-sections -fdata-sections -fstack-protector -DEPROF_WRAPS_MALLOC \
    -fno-asynchronous-unwind-tables -fno-unwind-tables \
    -nostdinc -isystem $(SYSROOT)/include -isystem $(GCC_FILES)include \
    -ffile-prefix-map=$(SYSROOT)=sysroot

# It is not a PIE, whose relocations would take 46 KB of the limit. musl takes a
# thread's stack size from stack-size. Arm kernels use pages of up to 64 KB. RELRO would pad the file
# by up to one of those, and musl does not apply it to a static executable.
STATIC_LDFLAGS := -nostdlib -static -no-pie -L$(SYSROOT)/lib \
    -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free,--undefined=pool_use_huge_pages \
    -Wl,--gc-sections,--build-id,--eh-frame-hdr \
    -Wl,-z,text,-z,norelro,-z,noexecstack,-z,stack-size=1048576 \
    $(if $(filter arm%,$(VARIANT)),-z max-page-size=65536)

# libgcc_eh has the personality routines that armhf's unwind tables name.
link = $(CC) $(CODEGEN) -flto=auto -O2 $(BLOCK_MOVES) $(STATIC_LDFLAGS) -o $1 $(SYSROOT)/lib/crt1.o $(SYSROOT)/lib/crti.o $(GCC_FILES)crtbeginT.o \
    $2 $(LIBS) -Wl,--start-group -lc -lgcc -lgcc_eh -Wl,--end-group \
    $(GCC_FILES)crtend.o $(SYSROOT)/lib/crtn.o

define strip_and_check
$(TRIPLE)-objcopy --strip-all --remove-section=.comment --add-gnu-debuglink=$2 $2 $1.new
if $(TRIPLE)-readelf -lW $1.new | grep -q INTERP; then echo "$1 is not static" >&2; exit 1; fi
bytes=$$(stat -c %s $1.new); if [ $$bytes -gt $(MAX_STATIC_BYTES) ]; then \
    echo "$1 has $$bytes bytes, over the limit of $(MAX_STATIC_BYTES)" >&2; exit 1; fi
mv -f $1.new $1
endef
