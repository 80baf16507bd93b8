# Builds what `run` needs into PREFIX/kernels. It takes nvcc, and with ARCH no GPU.
#
#   make -j -f Makefile PREFIX=DIRECTORY [ARCH=sm_90] [NVSHMEM=DIRECTORY]
#
# With NVSHMEM, the directory that holds its include and lib, it builds the benchmark too.
ARCH ?= native
root := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))/../../..)
out := $(PREFIX)/kernels
nvcc := nvcc -O2 -arch=$(ARCH) -I$(PREFIX)/include
link := -L$(PREFIX)/lib -loxshmem -ldl -Xlinker=-s
objects = $(patsubst %,$(out)/objects/$(1)/%.o,$(2))
headers := $(wildcard $(PREFIX)/include/oxshmem/gpu/*.h $(root)/tests/programs/support/*.h \
	$(root)/tests/programs/kernels/collectives/*.h $(root)/tools/bench/in_kernel/*.h)

all: $(addprefix $(out)/,collectives suite ring jacobi on_a_stream $(if $(NVSHMEM),in_kernel))

$(out)/collectives: $(call objects,tests/programs/kernels/collectives,in_kernels main)
$(out)/suite: $(call objects,tests/programs/kernels,main transfers ordering contexts shapes)
$(out)/ring: $(call objects,examples,kernel_ring)
$(out)/jacobi: $(call objects,examples,kernel_jacobi)
$(out)/in_kernel: $(call objects,tools/bench/in_kernel,nvshmem oxshmem main together)
$(out)/in_kernel: link += -L$(NVSHMEM)/lib -lnvshmem_device -l:libnvshmem_host.so.3
$(call objects,tools/bench/in_kernel,nvshmem): nvcc += -rdc=true -I$(NVSHMEM)/include

$(addprefix $(out)/,collectives suite ring jacobi in_kernel):
	$(nvcc) $^ $(link) -o $@

$(out)/objects/%.o: $(root)/%.cu $(headers)
	mkdir -p $(@D)
	$(nvcc) -c $< -o $@

$(out)/on_a_stream: $(root)/tests/programs/vendors/calls_on_a_stream.c $(headers)
	mkdir -p $(@D)
	$(CC) -O1 -I$(PREFIX)/include $< -L$(PREFIX)/lib -loxshmem -ldl -o $@
