# Builds what `run` needs into PREFIX/kernels. It takes nvcc, and with ARCH no GPU.
#
#   make -j -f Makefile PREFIX=DIRECTORY [ARCH=sm_90] [NVSHMEM=DIRECTORY]
#
# With NVSHMEM, the directory that holds its include and lib, it builds the peer's programs too.
ARCH ?= native
root := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))/../../..)
out := $(PREFIX)/kernels
nvcc := nvcc -O2 -arch=$(ARCH) -I$(PREFIX)/include
link := -L$(PREFIX)/lib -loxshmem -ldl -Xlinker=-s
objects = $(patsubst %,$(out)/objects/$(1)/%.o,$(2))
headers := $(wildcard $(PREFIX)/include/oxshmem/gpu/*.h $(root)/tests/programs/support/*.h \
	$(root)/tests/programs/kernels/collectives/*.h $(root)/tools/bench/in_kernel/*.h \
	$(PREFIX)/nvshmem/include/oxshmem_nv/*.h $(root)/tests/programs/nvshmem/*.h)

own := collectives suite ring jacobi
layered := $(addprefix layer/,suite module start_up in_kernel)
peers := $(addprefix peer/,suite start_up in_kernel)

all: $(addprefix $(out)/,$(own) on_a_stream $(layered) $(if $(NVSHMEM),$(peers)))

$(out)/collectives: $(call objects,tests/programs/kernels/collectives,in_kernels main)
$(out)/suite: $(call objects,tests/programs/kernels,main transfers ordering contexts shapes)
$(out)/ring: $(call objects,examples,kernel_ring)
$(out)/jacobi: $(call objects,examples,kernel_jacobi)

# The same sources, against our layer and against NVSHMEM.
families := $(addprefix tests/programs/nvshmem/,main setup atomics waits collectives)
bench := $(call objects,tools/bench/in_kernel,main together)
$(out)/layer/suite: $(call objects,layer,$(families)) $(out)/layer/libtransfers.so
$(out)/layer/libtransfers.so: $(call objects,layer,tests/programs/nvshmem/transfers)
$(out)/layer/libtransfers.so: private link += -shared -Xlinker=-soname,libtransfers.so
$(call objects,layer,tests/programs/nvshmem/transfers): nvcc += -rdc=true
$(out)/layer/module: $(root)/tests/programs/nvshmem/module.cpp
$(out)/layer/module: link += -I$(PREFIX)/nvshmem/include -lnvrtc -lcuda
$(out)/layer/start_up: $(call objects,layer,tools/bench/in_kernel/start_up)
$(out)/layer/in_kernel: $(bench) $(call objects,layer/tools/bench/in_kernel,nvshmem oxshmem)
$(out)/peer/suite: $(call objects,peer,$(families) tests/programs/nvshmem/transfers)
$(out)/peer/start_up: $(call objects,peer,tools/bench/in_kernel/start_up)
$(out)/peer/in_kernel: $(bench) $(call objects,tools/bench/in_kernel,oxshmem) \
	$(call objects,peer,tools/bench/in_kernel/nvshmem)
$(out)/peer/%: link += -L$(NVSHMEM)/lib -lnvshmem_device -l:libnvshmem_host.so.3

$(addprefix $(out)/,$(own) $(layered) layer/libtransfers.so $(peers)):
	mkdir -p $(@D)
	$(nvcc) $^ $(link) -o $@

$(out)/objects/layer/%.o: $(root)/%.cu $(headers)
	mkdir -p $(@D)
	$(nvcc) -I$(PREFIX)/nvshmem/include -DON_THE_LAYERS_HEAP -Xcompiler=-fPIC -c $< -o $@

$(out)/objects/peer/%.o: $(root)/%.cu $(filter-out $(PREFIX)/%,$(headers))
	mkdir -p $(@D)
	$(nvcc) -I$(NVSHMEM)/include -rdc=true -c $< -o $@

$(out)/objects/%.o: $(root)/%.cu $(headers)
	mkdir -p $(@D)
	$(nvcc) -c $< -o $@

$(out)/on_a_stream: $(root)/tests/programs/vendors/calls_on_a_stream.c $(headers)
	mkdir -p $(@D)
	$(CC) -O1 -I$(PREFIX)/include $< -L$(PREFIX)/lib -loxshmem -ldl -o $@
