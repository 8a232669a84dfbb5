# Builds ./sysroot for TRIPLE from the folders in SOURCES: musl, and the parts of each library that
# eprof calls. The distribution's own archives are compiled against glibc and cannot be used.

CC := $(TRIPLE)-gcc
source_of = $(lastword $(wildcard $(SOURCES)/$1-*/))
MUSL := $(call source_of,musl)
ZLIB := $(call source_of,zlib)
ELFUTILS := $(call source_of,elfutils)
XZ := $(call source_of,xz-utils)src/
ZSTD := $(call source_of,libzstd)lib/
IBERTY := $(call source_of,libiberty)

# As in static.mk, the unwind rules go to .debug_frame.
CODEGEN := -fPIE -g1 -fno-asynchronous-unwind-tables -fno-unwind-tables -ffile-prefix-map=$(SOURCES)/= \
    -ffile-prefix-map=$(CURDIR)=.
# Optimising at link time drops what eprof never asks of a function.
LIBRARY_CFLAGS := $(CODEGEN) -flto -pipe -ffunction-sections -fdata-sections -fstack-protector-strong \
    -nostdinc -isystem sysroot/include -isystem $(shell $(CC) -print-file-name=include)

z_SOURCES := $(patsubst %,$(ZLIB)%.c,adler32 compress crc32 deflate inffast inflate inftrees trees \
    uncompr zutil)
z_CFLAGS := -DHAVE_UNISTD_H -DDYNAMIC_CRC_TABLE

elf_SOURCES := $(wildcard $(ELFUTILS)libelf/*.c $(ELFUTILS)lib/eu-search.c)
elf_CFLAGS := -DHAVE_CONFIG_H -I. $(patsubst %,-I$(ELFUTILS)%,lib libelf)

dw_SOURCES := $(wildcard $(ELFUTILS)libdw/*.c) $(patsubst %,$(ELFUTILS)%.c,lib/error lib/next_prime \
    libdwelf/dwelf_dwarf_gnu_debugaltlink libdwelf/dwelf_elf_gnu_debuglink) $(CURDIR)/no_backends.c
dw_CFLAGS := $(elf_CFLAGS) $(patsubst %,-I$(ELFUTILS)%,libdw libdwelf libdwfl libebl)

lzma_SOURCES := $(patsubst %,$(XZ)liblzma/%.c,check/check check/crc32_small check/crc64_small \
    check/sha256 lz/lz_decoder lzma/lzma_decoder lzma/lzma2_decoder $(addprefix common/,block_decoder \
    block_header_decoder block_util common filter_common filter_decoder filter_flags_decoder index_hash \
    stream_buffer_decoder stream_decoder stream_flags_common stream_flags_decoder vli_decoder vli_size))
lzma_CFLAGS := -I$(XZ)common $(patsubst %,-I$(XZ)liblzma/%,api check common delta lz lzma \
    rangecoder simple) $(addprefix -DHAVE_,SMALL DECODERS DECODER_LZMA2 CHECK_CRC32 CHECK_CRC64 \
    CHECK_SHA256 FUNC_ATTRIBUTE_CONSTRUCTOR STDBOOL_H STDINT_H INTTYPES_H LIMITS_H STRING_H) -DNDEBUG

zstd_SOURCES := $(wildcard $(ZSTD)decompress/*.c) \
    $(patsubst %,$(ZSTD)common/%.c,entropy_common error_private fse_decompress xxhash zstd_common)
zstd_CFLAGS := -DZSTD_DISABLE_ASM -DZSTD_LEGACY_SUPPORT=0 -DZSTD_TRACE=0 -DDYNAMIC_BMI2=0 \
    -DZSTD_NO_INLINE -DHUF_FORCE_DECOMPRESS_X1 -DZSTD_FORCE_DECOMPRESS_SEQUENCES_SHORT

iberty_SOURCES := $(patsubst %,$(IBERTY)libiberty/%.c,cp-demangle d-demangle rust-demangle safe-ctype)
iberty_CFLAGS := -I$(IBERTY)include $(patsubst %,-DHAVE_%_H,STDLIB STRING LIMITS ALLOCA)

# The inner loops, which are worth their size.
FAST := lzma_decoder.c zstd_decompress_block.c huf_decompress.c inffast.c deflate.c crc32.c adler32.c trees.c

LIBRARIES := z elf dw lzma zstd iberty
all: musl $(LIBRARIES)
.PHONY: all headers musl $(LIBRARIES)

# The kernel's headers come from wherever the compiler finds them; glibc's never do.
headers:
	mkdir -p musl sysroot/lib $(addprefix sysroot/include/,elfutils libiberty)
	cd musl && $(MUSL)configure --target=$(TRIPLE) --prefix=$(CURDIR)/sysroot --disable-shared \
	    --disable-wrapper CC=$(CC) CROSS_COMPILE=$(TRIPLE)- CFLAGS='$(CODEGEN)'
	$(MAKE) -C musl install-headers
	for header in linux/perf_event.h asm/unistd.h asm-generic/errno.h; do \
	    path=$$(echo "#include <$$header>" | $(CC) -M -xc - | tr ' ' '\n' | grep -m1 "/$$header$$") && \
	    cp -rL "$${path%/*}" sysroot/include || exit; \
	done
	cp -r $(ZLIB)zlib.h $(ZLIB)zconf.h $(addprefix $(ELFUTILS),libelf/libelf.h libelf/gelf.h libdw/dwarf.h) \
	    $(XZ)liblzma/api/lzma* $(ZSTD)zstd.h $(ZSTD)zstd_errors.h sysroot/include
	cp $(ELFUTILS)libdw/libdw.h $(ELFUTILS)libdwelf/libdwelf.h sysroot/include/elfutils
	cp $(patsubst %,$(IBERTY)include/%.h,ansidecl demangle libiberty) sysroot/include/libiberty

musl: headers
	$(MAKE) -C musl install-libs

# What elfutils' configure would find out about musl.
config.h:
	printf '#define %s 1\n' _GNU_SOURCE CHECK_UNDEFINED $(addprefix HAVE_,ERR_H MREMAP VISIBILITY \
	    FALLTHROUGH STDATOMIC_H DECL_MEMPCPY DECL_MEMRCHR DECL_POWEROF2 DECL_REALLOCARRAY) >$@
	printf '#include <eu-config.h>\n#undef _\n#define _(text) (text)\n' >>$@

# dwarf_end closes the CPU backend that only libdw's own CFI reader opens. eprof never calls that.
$(CURDIR)/no_backends.c:
	echo 'void ebl_closebackend(void *backend) { (void)backend; }' >$@

dw: $(CURDIR)/no_backends.c

define library
$1: $$($1_SOURCES:%.c=$1.objects%.o)
	$(TRIPLE)-gcc-ar rcsD sysroot/lib/lib$1.a $$(sort $$(filter %.o,$$^))

$1.objects/%.o: /%.c | headers config.h
	@mkdir -p $$(@D)
	$(CC) $(LIBRARY_CFLAGS) $$(if $$(filter $(FAST),$$(<F)),-O2,-Os) $$($1_CFLAGS) -c $$< -o $$@
endef
$(foreach name,$(LIBRARIES),$(eval $(call library,$(name))))
