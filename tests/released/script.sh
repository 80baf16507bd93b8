#!/bin/sh
# A script written for the first release, with the spellings, variables and lines of output that no
# list holds. Change it only by an upgrade step.
set -eu
# shellcheck disable=SC2034 # `eval` uses it.
source=$(dirname "$0")/program.c

eval "cc -c \"\$source\" $(oshcc --showme:compile)"
eval "cc program.o -o program $(oshcc -showme:link)"
OXSHMEM_CC=acme-cc oshcc --showme >shown
OXSHMEM_CXX=acme-c++ oshc++ --showme >>shown
test "$(cut -d' ' -f1 shown | xargs)" = "acme-cc acme-c++"

oshrun -np 2 -mca spml shm -host localhost:2 -bind-to none ./program >out
echo "localhost slots=2" >hosts
SHMEM_SYMMETRIC_SIZE=1M oshrun --n 2 --machinefile hosts ./program >>out
test "$(grep -c 'PE 1 passed' out)" = 2
# shellcheck disable=SC2016 # The PE's shell expands them.
test "$(oshrun -n 1 -x A=b sh -c 'echo $A $OXSHMEM_PE $OXSHMEM_NPES')" = "b 0 1"

mkdir .oxshmem
echo "spml_shm_direct = false" >.oxshmem/mca-params.conf
echo "atomic.cpu.priority = 8" >.oxshmem/mca-params.toml
OXSHMEM_MCA_spml_shm_priority=7 oshinfo --parseable --params all all >facts
grep -x mca:spml:shm:param:spml_shm_priority:value:7 facts
grep -x mca:spml:shm:param:spml_shm_direct:value:false facts
grep -x mca:atomic:cpu:param:atomic_cpu_priority:value:8 facts
for name in prefix sysconfdir userconfdir pkglibdir paramfile; do
    oshinfo --path "$name" --parsable | grep "^path:$name:"
done
