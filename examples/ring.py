"""Each PE greets the next. Run it with `oshrun -n 4 python ring.py`, or under torchrun."""

import array

import oxshmem

oxshmem.init()
pe, n_pes = oxshmem.pe(), oxshmem.n_pes()
inbox = oxshmem.zeros(1, "int64")
arrived = oxshmem.zeros(1, "uint64")

inbox.put(array.array("q", [pe]), (pe + 1) % n_pes, signal=arrived)
arrived.wait_until("==", 1)
print(f"PE {pe} of {n_pes}: hello from PE {inbox.tolist()[0]}\n", end="")
oxshmem.finalize()
