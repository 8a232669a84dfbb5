# Compiles one variant of eprof and its C tests into build/VARIANT. Run it through make.sh.

MAKEFLAGS += --no-builtin-rules --output-sync=target $(if $(V),,--silent)
OUT := build/$(VARIANT)
VERSION := $(strip $(file <.build/version))
MAX_STATIC_BYTES := 1310720

WERROR ?= -Werror
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition -Wvla \
    -Wformat=2 -Wundef -Wcast-qual -Wwrite-strings -Wimplicit-fallthrough -Wpointer-arith -Wredundant-decls
LANGUAGE := -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DEPROF_VERSION=\"$(VERSION)\" \
    -Iinclude -iquote . $(WARNINGS)
LIBS := -ldw -lelf -llzma -lzstd -liberty -lz -lm

ifeq ($(VARIANT),system)
CFLAGS ?= -O2 -g
CODEGEN := $(CPPFLAGS) $(CFLAGS) -pthread
link = $(CC) $(CODEGEN) $(LDFLAGS) -o $1 $2 $(LIBS)
else ifeq ($(VARIANT),sanitize)
# Unit tests and fuzz targets share these objects, hence libFuzzer's instrumentation. Clang's
# sanitizers crash at random in a PIE on kernels with 32 bits of address randomisation.
CC := clang
CODEGEN := -O1 -gdwarf-4 -fno-omit-frame-pointer -fsanitize=address,undefined,fuzzer-no-link \
    -fno-sanitize-recover=all -pthread
link = $(CC) $(CODEGEN) -no-pie -fuse-ld=lld -o $1 $2 $(LIBS)
else
include .build/static.mk
endif

# ccache, where it is installed, shares objects between checkouts.
export CCACHE_NOHASHDIR := 1
CCACHE := $(shell command -v ccache)
COMPILE := $(CC) $(LANGUAGE) $(WERROR) $(CODEGEN) -pipe -ffile-prefix-map=$(CURDIR)=.

TREE := $(sort $(shell find $(wildcard base arch decode record report) /dev/null -type f ! -name '.*'))
SOURCES := $(filter %.c,$(TREE))
SUPPORT := $(wildcard tests/support/*.c)
objects_of = $(1:%.c=$(OUT)/obj/%.o)

# $(call remember,NAME,TEXT) is a file that changes when TEXT does.
same = $(and $(findstring [$1],[$2]),$(findstring [$2],[$1]))
remember = $(OUT)/$1$(if $(call same,$(strip $(file <$(OUT)/$1)),$(strip $2)),,$(file >$(OUT)/$1,$(strip $2)))
FLAGS_STAMP := $(call remember,flags,$(COMPILE) $(FOR_SPEED) $(call link))

.DELETE_ON_ERROR:
.SECONDARY: $(call objects_of,$(wildcard tests/*/*.c))

ifdef SYSROOT
$(OUT)/eprof: $(OUT)/eprof.debug
	$(call strip_and_check,$@,$<)

$(OUT)/eprof.debug: $(call objects_of,prof.c) $(OUT)/libeprof.a
	$(call link,$@,$^)
else
$(OUT)/eprof: $(call objects_of,prof.c) $(OUT)/libeprof.a
	$(call link,$@,$^)
endif

$(OUT)/libeprof.a: $(call objects_of,$(SOURCES)) $(call remember,sources,sources $(SOURCES))
$(OUT)/libsupport.a: $(call objects_of,$(SUPPORT)) $(call remember,support,support $(SUPPORT))
$(OUT)/libeprof.a $(OUT)/libsupport.a:
	rm -f $@
	$(AR) qcsD $@ $(filter %.o,$^)

$(OUT)/obj/%.o: %.c $(FLAGS_STAMP)
	mkdir -p $(@D)
	$(CCACHE) $(COMPILE) $(call speed_of,$<) $(if $(filter tests/%,$<),-Itests) \
	    -MMD -MP -c $< -o $@

# The compiler does not report what the assembler embeds, nor can it optimise such a file at link time.
EMBEDDERS := $(call objects_of,$(shell grep -lE 'EMBED_FILE|incbin' $(SOURCES) /dev/null))
$(EMBEDDERS): $(filter-out %.c %.h,$(TREE))
$(EMBEDDERS): COMPILE += -fno-lto -Wa,-I$(OUT)
# The link-time optimiser does not see the calls that --wrap sends to these.
$(call objects_of,base/pool.c tests/tools/starved_eprof.c): COMPILE += -fno-lto

# The viewer is embedded as one gzipped page, without its comments and its indentation.
WITHOUT_COMMENTS := sed -Ez 's,/\*([^*]|\*+[^*/])*\*+/,,g' | sed -E 's/^ +//; \,^//,d; /^$$/d'
$(call objects_of,report/page/page.c): $(OUT)/viewer.html.gz
$(OUT)/viewer.html.gz: $(filter report/viewer/%,$(TREE))
	{ cat $(filter %.html,$^); echo '<style>'; cat $(filter %.css,$^); echo '</style><script>"use strict";'; \
	    cat $(filter %.js,$^); echo '</script>'; } | $(WITHOUT_COMMENTS) | gzip -9n >$@

# The heap's library is embedded for the variant's CPU, and an arm64 eprof has it for 32-bit programs too.
PRELOAD_FLAGS := -std=c11 -Iinclude -iquote . $(WARNINGS) $(WERROR) -O2 -ffreestanding -fPIC -fvisibility=hidden \
    -ftls-model=initial-exec -fno-stack-protector -funwind-tables -ftree-vectorize -shared -nostdlib -s \
    -Wl,--build-id,--hash-style=both,--eh-frame-hdr,-z,now,-z,norelro,-z,noexecstack,-z,noseparate-code
preload_flags_of = $(if $(filter aarch64%,$1),-mno-outline-atomics -mbranch-protection=bti -z max-page-size=65536, \
    $(if $(filter arm%,$1),-marm -z max-page-size=65536,-fcf-protection))
preload_with = $1 $(PRELOAD_FLAGS) $(call preload_flags_of,$(shell $1 -dumpmachine)) $(filter %.c,$^) \
    -o $(basename $@) && gzip -9nf $(basename $@)
PRELOAD_SOURCES := $(wildcard preload/*.[ch] include/preload/*.h include/arch/preload.h)
$(call objects_of,record/heap/library.c): $(OUT)/preload.so.gz $(OUT)/preload-compat.so.gz
$(OUT)/preload.so.gz: $(PRELOAD_SOURCES)
	$(call preload_with,$(CC))
$(OUT)/preload-compat.so.gz: $(PRELOAD_SOURCES)
	$(if $(filter arm64,$(VARIANT)),$(call preload_with,arm-linux-gnueabihf-gcc),: >$@)

TEST_ARCHIVES := $(OUT)/libsupport.a $(OUT)/libeprof.a

$(OUT)/tests/unit/%: $(call objects_of,tests/unit/%.c tests/unit/harness.c) $(TEST_ARCHIVES)
	mkdir -p $(@D)
	$(call link,$@,$^)

$(OUT)/tests/fuzz/fuzz_%: $(call objects_of,tests/fuzz/fuzz_%.c) $(TEST_ARCHIVES)
	mkdir -p $(@D)
	$(call link,$@,$^ -fsanitize=fuzzer)

# Programs with a main of their own: test tools, seed generators and benchmarks.
$(OUT)/tests/%: $(call objects_of,tests/%.c) $(TEST_ARCHIVES)
	mkdir -p $(@D)
	$(call link,$@,$^)

.PHONY: language-flags
language-flags:
	echo $(LANGUAGE)

-include $(shell find $(OUT) -name '*.d')
